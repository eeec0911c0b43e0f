"""Makes bundles on a workstation. Start from `tripmark_generator.generation.generate`."""

import tripmark  # noqa: F401  (Switches telemetry off before a library can load ONNX Runtime.)
