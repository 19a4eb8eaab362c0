PYTHON ?= python3
BIN := .venv/bin
# Kernels that check each index. They need a cache of their own, as cached code is used whatever the flag.
BOUNDS_CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/.venv/bounds-checked"

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/driftwarden demo --out out/demo

test: .venv/.installed-dev
	$(BIN)/pytest
	$(BOUNDS_CHECKED) $(BIN)/pytest tests/models

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks --write

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
