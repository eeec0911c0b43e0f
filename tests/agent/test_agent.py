"""The agent as a process of its own, beside a real Mosquitto."""

import json
import shutil
import signal
import stat
import subprocess

import pytest

from tests.support.mosquitto import agent, mosquitto, wait_until, write_config
from tripmark.files import write_secret
from tripmark.keys import load_public_key
from tripmark.signing import open_signed
from tripmark_generator.demo.broker import free_port
from tripmark_generator.demo.listener import Listener

REPORT, ALERT, ONLINE = (f"tripmark/uav-07/{leaf}" for leaf in ("report", "alert", "online"))


@pytest.fixture
def port(needs_mosquitto):
    return free_port()


@pytest.fixture
def configure(marked, tmp_path):
    shutil.copy(marked.model, tmp_path / "ships.onnx")
    return lambda mqtt="", **options: write_config(
        tmp_path, marked.path, marked.pub, "ships.onnx", mqtt, **options
    )


def url(port):
    return f'url = "mqtt://127.0.0.1:{port}"'


def log(folder):
    return (folder / "agent.log").read_text()


def logged_reports(folder):
    lines = log(folder).split("\n")[:-1]
    return [json.loads(line.partition(" ")[2]) for line in lines if line.endswith('=="}')]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_replaced_file_raises_a_signed_alert_at_the_next_check(marked, configure, port, tmp_path, protocol):
    config = configure(f'{url(port)}\nprotocol = "{protocol}"', every="2s", more="behavior_only = true")
    changed = marked.tampered().SerializeToString()
    with mosquitto(tmp_path, port), Listener(port) as listener, agent(config):
        routine = listener.next(REPORT)
        write_secret(tmp_path / "ships.onnx", changed)
        signed = listener.next(ALERT)
        assert listener.next(REPORT) == signed
    first = json.loads(routine)
    alert = json.loads(open_signed("report", signed, load_public_key(tmp_path / "state" / "device.pub")))
    assert (first["status"], first["sequence"], len(routine) < 700) == ("pass", 1, True)
    assert (alert["status"], alert["cause"], alert["sequence"]) == ("fail", "behavior-changed", 2)
    assert (alert["device"], alert["detector"]) == ("uav-07", "ships")
    assert first["finished"] < alert["started"] <= alert["finished"]
    assert stat.S_IMODE((tmp_path / "state" / "device.key").stat().st_mode) == 0o600


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_online_is_retained_and_ends_with_the_agent(configure, port, tmp_path, end):
    with mosquitto(tmp_path, port), Listener(port) as listener, agent(configure(url(port))) as process:
        assert listener.next(ONLINE) == b"true"
        getattr(process, end)()
        assert listener.next(ONLINE) == b"false"
        assert process.wait(10) == (0 if end == "terminate" else -9)
        with Listener(port) as late:
            assert late.next(ONLINE) == b"false"


def test_an_alert_waits_for_a_broker_that_starts_late(configure, port, tmp_path):
    config = configure(f'{url(port)}\nprefix = "fleet/north"', every="1h")
    (tmp_path / "ships.onnx").unlink()
    with agent(config) as process:
        wait_until(lambda: "cannot be reached" in log(tmp_path) and logged_reports(tmp_path))
        process.send_signal(signal.SIGSTOP)  # Until someone listens.
        with mosquitto(tmp_path, port), Listener(port) as listener:
            process.send_signal(signal.SIGCONT)
            alert = json.loads(listener.next("fleet/north/uav-07/alert"))
    assert (alert["status"], alert["cause"], alert["sequence"]) == ("error", "model-unreadable", 1)


def test_a_denied_message_is_logged(configure, port, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite tripmark/+/online\n")
    with mosquitto(tmp_path, port, f"acl_file {tmp_path / 'acl'}"), agent(configure(url(port))):
        wait_until(lambda: "denied" in log(tmp_path))
    assert "Not authorized" in log(tmp_path)


def test_without_a_broker_reports_go_to_the_log_and_count_on_after_a_restart(configure, tmp_path):
    config = configure(every="1h")
    for count in (1, 2):
        with agent(config):
            wait_until(lambda count=count: len(logged_reports(tmp_path)) == count)
    assert [(report["status"], report["sequence"]) for report in logged_reports(tmp_path)] == [
        ("pass", 1),
        ("pass", 2),
    ]


def test_an_unusable_bundle_is_reported_and_the_other_detector_is_still_checked(marked, configure, tmp_path):
    (tmp_path / "cut").write_bytes(marked.path.read_bytes()[:-1])
    second = (
        f"[[detector]]\nname = 'cars'\nbundle = 'cut'\npub = '{marked.pub}'\n"
        "model = 'ships.onnx'\nevery = '1s'"
    )
    with agent(configure(more=second)):
        wait_until(lambda: len(logged_reports(tmp_path)) >= 4)
    seen = {(report["detector"], report["status"], report["cause"]) for report in logged_reports(tmp_path)}
    assert seen == {("ships", "pass", "unchanged"), ("cars", "error", "bundle-unusable")}


@pytest.fixture
def secured(port, tmp_path):
    """A listener for `localhost` that wants a client certificate and a password. Yields its port."""
    for name in ("localhost", "device"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        names = ["-addext", f"subjectAltName=DNS:{name}"]
        subprocess.run(["openssl", *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "uav", "se cret"], check=True)
    (tmp_path / "password").write_bytes(b"se cret\r\n")
    secure_port = free_port()
    listener = (
        f"listener {secure_port} 127.0.0.1\npassword_file {tmp_path}/passwords\nrequire_certificate true\n"
        f"cafile {tmp_path}/device.pem\ncertfile {tmp_path}/localhost.pem\nkeyfile {tmp_path}/localhost.key"
    )
    with mosquitto(tmp_path, port, listener):
        yield secure_port


CREDENTIALS = """
username = "uav"
password_file = "password"
certificate = "device.pem"
certificate_key = "device.key"
"""


def test_reports_travel_over_tls(configure, port, secured):
    config = configure(f'url = "mqtts://localhost:{secured}"\nca = "localhost.pem"{CREDENTIALS}')
    with Listener(port) as listener, agent(config):
        assert json.loads(listener.next(REPORT))["status"] == "pass"


@pytest.mark.parametrize(("host", "trust"), [("127.0.0.1", 'ca = "localhost.pem"'), ("localhost", "")])
def test_a_broker_with_the_wrong_name_or_authority_is_refused(configure, secured, tmp_path, host, trust):
    with agent(configure(f'url = "mqtts://{host}:{secured}"\n{trust}{CREDENTIALS}')):
        wait_until(lambda: "cannot be reached" in log(tmp_path))
    assert "certificate verify failed" in log(tmp_path)
