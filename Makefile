PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,scienceworld,trl]" torch
	touch $@

demo: setup
	$(BIN)/heedful demo --out runs/demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The benchmarks that need no data. docs/alfworld.md has the one that does.
bench: setup
	$(BIN)/python -m benchmarks.probing
	$(BIN)/python -m benchmarks.attention
	$(BIN)/python -m benchmarks.read_logs
	$(BIN)/python -m benchmarks.webshop
	$(BIN)/python -m benchmarks.scienceworld
