"""Setting a device up, and installing releases on it. It needs no torch, and `onnx` only to convert."""
