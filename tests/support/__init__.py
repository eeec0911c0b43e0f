"""What tests and benchmarks share: small models, stand-in applications and a real broker."""

import os
import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
REAL_MODELS = {name: SHARED / "models" / f"{name}.onnx" for name in ("yolov5n-dior", "yolov8n-dior")}
REAL_IMAGES = SHARED / "data" / "nwpu-vhr10"

os.environ.update(ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")


def command(*arguments):
    return [sys.executable, "-m", "tripmark", *map(str, arguments)]


def run(*arguments, **options):
    """Run `tripmark` in a process of its own."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
