PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
BASE := dist/base

.PHONY: setup base demo test lint pytest test-gpu bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[all,dev]" torch
	touch $@

# heedful with no extra, installed afresh from a wheel, for tests/test_base_install.py.
base: setup
	$(PYTHON) -m venv --clear $(BASE)
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(BASE) .
	$(BASE)/bin/pip install --quiet --constraint constraints.txt $(BASE)/heedful-*.whl

demo: setup
	$(BIN)/heedful demo --out runs/demo

# Side by side, since mypy alone would leave a core idle.
test: setup
	$(MAKE) --no-print-directory -j2 lint pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: setup base
	HEEDFUL_BASE_ENV=$(BASE) CUDA_VISIBLE_DEVICES= PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses 2 --dist loadfile

test-gpu: setup
	$(BIN)/pytest tests/gpu

# A check's cost and the speed of training, for docs/performance.md. Give it real conversations, as in
# `make bench LOG=airline.json`.
PRECISION ?= fp32
LOG ?= $(if $(HEEDFUL_TEST_DATA),$(HEEDFUL_TEST_DATA)/logs/public/tau_bench_airline_all.json,runs/bench.jsonl)
RETAIL := $(HEEDFUL_TEST_DATA)/logs/public-more
CHECKED ?= $(if $(HEEDFUL_TEST_DATA),$(RETAIL)/tau_bench_retail.json.gz --tools $(RETAIL)/tau_retail_tools.json,$(LOG))
runs/bench.jsonl: | setup
	@echo "No LOG was given. Generated chats stand in, and they are much shorter than real ones."
	$(BIN)/heedful collect desk --episodes 300 --out $@

bench: setup $(LOG)
	$(BIN)/python -m benchmarks.tokens $(LOG)
	$(BIN)/python -m benchmarks.sft $(LOG) --episodes 4 --batch 4 --precision $(PRECISION)
	$(BIN)/python -m benchmarks.products $(LOG) --episodes 4 --batch 4
	$(BIN)/python -m benchmarks.floor $(LOG) --episodes 2 --longest 2200 --precision $(PRECISION)
	$(BIN)/python -m benchmarks.probing $(LOG)
	$(BIN)/python -m benchmarks.check_cost $(CHECKED)
	$(BIN)/python -m benchmarks.contrasts
	$(BIN)/python -m benchmarks.knockout $(LOG)
	$(BIN)/python -m benchmarks.startup
