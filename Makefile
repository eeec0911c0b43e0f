# Every target sets up what it needs in .venv. Generating needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

export ORT_DISABLE_TELEMETRY := 1
export YOLO_OFFLINE := 1
export YOLO_AUTOINSTALL := 0

.PHONY: demo test lint benchmark comparison

demo: .venv/extra-all
	$(BIN)/tripmark demo

# Many tests wait for brokers and schedules, so there are more processes than a small machine has cores.
test: .venv/extra-dev .venv/kserve/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist loadfile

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
	$(BIN)/python -m benchmarks.field
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.challenges
	$(BIN)/python -m benchmarks.ownership --out build/ownership
	$(BIN)/python -m pip install --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.models
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.imagery.speed
	$(BIN)/python -m benchmarks.imagery.whole_scenes
	$(BIN)/python -m benchmarks.imagery.overviews
	$(BIN)/python -m benchmarks.imagery.detection build/subjects
	$(BIN)/python -m benchmarks.imagery.subject build/subjects
	$(BIN)/python -m benchmarks.imagery.leakage

comparison: .venv/extra-benchmark
	for name in comparison sensitivity false_alarms informed; do \
		$(BIN)/python -m benchmarks.$$name --cache .venv/comparison || exit 1; \
	done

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
