PYTHON ?= python3
BIN := .venv/bin
# Tests on real data skip when this folder is missing.
export CHARTGROUND_TEST_DATA ?= $(abspath ../shared/data)

.PHONY: install demo test lint

install: .venv/.local

demo: .venv/.local
	$(BIN)/chartground demo --out out/demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.local .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.[$*]'
	touch $@
