"""Tells you whether an object detector is still the one you shipped."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tripmark.bundle.container import Bundle, open_bundle
    from tripmark.checking.checker import Checker, verify
    from tripmark.checking.enrolling import enroll
    from tripmark.checking.report import Report
    from tripmark.detection.detections import Detections
    from tripmark.errors import InputError
    from tripmark.keys import keygen

# ONNX Runtime uploads telemetry unless this is set before it loads, and other libraries load it too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Names load on first use, so that `tripmark --help` does not wait for numpy.
_MODULES = {
    "Bundle": "tripmark.bundle.container",
    "Checker": "tripmark.checking.checker",
    "Detections": "tripmark.detection.detections",
    "InputError": "tripmark.errors",
    "Report": "tripmark.checking.report",
    "enroll": "tripmark.checking.enrolling",
    "keygen": "tripmark.keys",
    "open_bundle": "tripmark.bundle.container",
    "verify": "tripmark.checking.checker",
}

__all__ = [
    "Bundle",
    "Checker",
    "Detections",
    "InputError",
    "Report",
    "enroll",
    "keygen",
    "open_bundle",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tripmark' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
