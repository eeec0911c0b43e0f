"""Converts models for deployment."""

import tripmark  # noqa: F401  (Switches telemetry off before a library can load ONNX Runtime.)
