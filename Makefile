# Every target sets up what it needs in .venv. Generating needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

export ORT_DISABLE_TELEMETRY := 1
export YOLO_OFFLINE := 1
export YOLO_AUTOINSTALL := 0

.PHONY: demo test lint benchmark

demo: .venv/extra-all
	$(BIN)/tripmark demo

test: .venv/extra-dev .venv/kserve/installed
	$(BIN)/pytest

lint: .venv/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/extra-dev
	$(BIN)/python -m benchmarks.watermark
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.enrollment
	$(BIN)/python -m benchmarks.int8
	$(BIN)/python -m pip install --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.models
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.imagery.speed
	$(BIN)/python -m benchmarks.imagery.whole_scenes
	$(BIN)/python -m benchmarks.imagery.overviews
	$(BIN)/python -m benchmarks.imagery.detection build/subjects
	$(BIN)/python -m benchmarks.imagery.subject build/subjects
	$(BIN)/python -m benchmarks.imagery.leakage

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@

# The real server that the tests ask. Its pins clash with ours, so it has an environment of its own.
.venv/kserve/installed: tests/support/kserve-requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --no-compile --requirement $<
	touch $@
