"""The ways to name a model. Telling them apart needs no torch."""

import re
from pathlib import Path

_FUNCTION = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<function>\w+)")


def function_spec(spec: str) -> tuple[str, str] | None:
    """The module (a dotted name or a `.py` file) and the function in `module:function`, or None."""
    match = None if Path(spec).exists() else _FUNCTION.fullmatch(spec)
    return (match["module"], match["function"]) if match else None


def is_pytorch(spec: str) -> bool:
    """Whether `spec` is an Ultralytics `.pt` file or a `module:function`, and so not an ONNX file."""
    return spec.lower().endswith(".pt") or function_spec(spec) is not None
