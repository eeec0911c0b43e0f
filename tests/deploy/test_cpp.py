"""The C++ hook and its example, compiled and run."""

import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.conftest import _require
from tests.support.hooks import FAULTY_AGENTS, NOBODY, as_user, faulty_agent, repeating
from tests.support.mosquitto import wait_until
from tripmark.checking.application import ApplicationTarget
from tripmark.errors import CannotCheckError

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {
    "example": ["deploy/cpp/example.cpp", "tests/support/detector.cpp"],
    "answers": ["tests/support/answers.cpp"],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory, marked):
    """A folder with the programs, and the model's weights as tests/support/detector.cpp reads them."""
    _require(shutil.which("g++"), "g++ is not installed")
    folder = tmp_path_factory.mktemp("cpp")
    compiler = ["g++", "-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-Ideploy/cpp"]
    jobs = [subprocess.Popen([*compiler, *SOURCES[name], "-o", folder / name], cwd=ROOT) for name in SOURCES]
    assert [job.wait() for job in jobs] == [0, 0]
    graph = marked.source.graph.graph
    weights = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    names = [name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]]
    (folder / "weights").write_bytes(b"".join(weights[name].tobytes() for name in names))
    return folder


@pytest.fixture
def example(built, path, tmp_path):
    """Runs the example on a camera that shows one picture, and gives the process and its downlink."""
    picture = np.random.default_rng(0).choice(np.uint8([0, 255]), (128, 160, 3)).tobytes()
    log = tmp_path / "downlink"

    @contextmanager
    def example(*user):
        arguments = [built / "example", built / "weights", "160", "128", path, *user]
        with (
            log.open("wb") as output,
            subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=output, bufsize=0) as process,
        ):

            def camera():
                with suppress(BrokenPipeError):
                    process.stdin.write(picture)

            with repeating(camera):
                wait_until(log.read_text)
                yield process, lambda: log.read_text().splitlines()

    return example


@pytest.fixture
def verify(marked, path):
    return lambda: marked.verify(f"unix:{path}", precision="fp32")


def test_checks_pass_and_reach_neither_the_tracker_nor_the_downlink(example, verify, path):
    with example() as (process, downlink):
        assert [verify().status for _ in range(3)] == ["pass"] * 3
    # The picture never changes, so a check frame would show as another line, or as renumbered tracks.
    (line,) = set(downlink())
    assert (line.startswith("#1 class"), len(downlink()) > 6) == (True, True)
    assert (process.returncode, path.exists()) == (0, False)


def test_a_weight_changed_in_memory_swapped_channels_and_a_wrong_scale_fail(example, verify):
    with example() as (process, _):
        for fault in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM):
            process.send_signal(fault)
            assert verify().cause == "behavior-changed"
            process.send_signal(signal.SIGHUP)
            assert verify().status == "pass"


def test_faulty_agents_never_hold_the_camera_up(example, verify, path):
    with example() as (_, downlink):
        for name in FAULTY_AGENTS:
            with faulty_agent(path, name):
                goal = len(downlink()) + 4
                wait_until(lambda goal=goal: len(downlink()) >= goal, seconds=3)
        assert verify().status == "pass"
    assert len(set(downlink())) == 1


def test_a_frozen_or_killed_application_is_an_error_until_it_is_back(marked, example, verify, path):
    target = ApplicationTarget(path, marked.bundle.manifest.model, timeout=0.2)
    with example() as (process, _):
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(CannotCheckError, match="did not answer within"):
                target.observe(marked.bundle.frames_for("fp32")[0].pixels)
        finally:
            process.kill()
    assert (path.exists(), verify().cause) == (True, "application-unreachable")
    with example():
        assert verify().status == "pass"


def test_a_live_socket_is_not_taken_over(built, example, verify, path):
    with example():
        second = [built / "example", built / "weights", "160", "128", path]
        result = subprocess.run(second, input="", capture_output=True, text=True)
        assert (result.returncode, "already in use" in result.stderr) == (2, True)
        assert verify().status == "pass"


def test_an_agent_of_a_second_user_must_be_named(marked, example, path):
    target, frame = ApplicationTarget(path, marked.bundle.manifest.model), np.zeros((128, 160, 3), np.uint8)
    for other in ([], ["1"]):
        with example(*other), as_user(NOBODY), pytest.raises(CannotCheckError, match="the user nobody"):
            target.observe(frame)
    with example("nobody"), as_user(NOBODY):
        target.observe(frame)
    assert (target.threshold, target.runtime) == (0.25, "plain loops")


def test_outputs_labels_no_detections_and_an_exception_arrive_as_given(marked, built, path):
    target, frame = ApplicationTarget(path, marked.bundle.manifest.model), np.full((8, 9, 3), 2, np.uint8)
    with subprocess.Popen(
        [built / "answers", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        raw, labels, nothing = (target.observe(frame) for _ in range(3))
        with pytest.raises(CannotCheckError, match="the GPU is gone"):
            target.observe(frame)
        with pytest.raises(CannotCheckError, match="puts checks off"):
            target.observe(frame)
    assert (raw.scores == 0.125).all()
    assert (labels.boxes.tolist(), labels.classes.tolist(), labels.scores) == ([[1, 2, 9, 8]], [2], None)
    assert (len(nothing), nothing.scores.tolist(), target.threshold) == (0, [], None)
