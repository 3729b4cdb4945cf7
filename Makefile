PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint bench gpu-check

demo: .venv/.ready
	$(BIN)/viewlearn demo

# The tests' networks are too small to gain from threads, so each core gets a process.
test: .venv/.ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=logical --maxprocesses=4 --dist=worksteal

test-slow: .venv/.ready
	$(BIN)/pytest -q -m slow

lint: .venv/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.ready
	for name in pretraining augmentation views supervised objectives verbs; do \
		$(BIN)/python -m benchmarks.$$name || exit 1; \
	done

gpu-check: .venv/.ready
	$(BIN)/python -m benchmarks.gpu_check

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
