"""The fixed words of options, configs and reports. Importing them costs nothing."""

from typing import Literal, get_args

Status = Literal["pass", "fail", "error"]
Scope = Literal["file", "server", "application"]

Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)  # Finest first.

Level = Literal["raw", "detections", "labels"]
LEVELS: tuple[Level, ...] = get_args(Level)  # Most telling first.

DEFAULT_CONFIG = "/etc/tripmark/agent.toml"
AGENT_UNIT = "tripmark.service"
