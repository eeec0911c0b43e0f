"""Puts a stand-in for `tensorrt` and `pycuda` where this process and its children find it."""

import json
import os

VERSIONS = ("8.6.2", "10.3.0", "11.4.1")

_FAKE = "from tests.support.fake_tensorrt import *\nfrom tests.support.fake_tensorrt import __version__\n"
# TensorRT-RTX has the calls of TensorRT 11, and builds engines without a GPU. It cannot load them.
_RTX = "import tensorrt_rtx_libs\nfrom tensorrt_rtx_bindings import *\n__version__ = '11.0.0'\n"
_MAGIC = b"ftrt\0\0\0\0"


def install(monkeypatch, folder, *, version="10.3.0", fault="", rtx=False):
    """Holds until the test ends. `fault` is one of those in `fake_tensorrt` and `fake_tensorrt_cuda`."""
    folder = folder / "fake-gpu"
    (folder / "pycuda").mkdir(parents=True, exist_ok=True)
    (folder / "tensorrt.py").write_text(_RTX if rtx else _FAKE)
    (folder / "pycuda" / "__init__.py").touch()
    (folder / "pycuda" / "driver.py").write_text("from tests.support.fake_tensorrt_cuda import *\n")
    root = __file__.rsplit(os.sep, 3)[0]
    for path in (root, str(folder)):
        monkeypatch.syspath_prepend(path)
        monkeypatch.setenv("PYTHONPATH", path, prepend=os.pathsep)
    monkeypatch.setenv("FAKE_GPU_VERSION", version)
    monkeypatch.setenv("FAKE_GPU_FAULT", fault)


def engine(model, *, version="10.3.0", profile=None, plugins=(), ultralytics=None):
    """The fake's engine for an ONNX model. `ultralytics` is metadata to put first, as its exporter does."""
    header = {"version": version, "flags": [], "profile": profile or {}, "plugins": list(plugins)}
    plan = _MAGIC + json.dumps(header).encode() + b"\n" + model.SerializeToString()
    if ultralytics is None:
        return plan
    metadata = json.dumps(ultralytics).encode()
    return len(metadata).to_bytes(4, "little") + metadata + plan


def header(path):
    """The version, flags and profile with which the fake built an engine."""
    return json.loads(path.read_bytes()[len(_MAGIC) :].partition(b"\n")[0])
