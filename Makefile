PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Two test processes share the cores, so each uses one thread, or lets the others sleep.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: run test lint test-quick test-slow benchmark format

run: .venv/has-package  ## Train on S5, explain the model and write the report
	$(BIN)/grokscope train S5

test: .venv/has-test  ## The next two, side by side
	@$(MAKE) --no-print-directory -j2 lint test-quick

lint: .venv/has-test  ## Style, types and the import contract
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-quick: .venv/has-test
	$(PYTEST)

test-slow: .venv/has-test .venv/has-slow  ## Browser, installation and long runs. Needs chromium
	$(PYTEST) -m slow

benchmark: .venv/has-slow  ## The tables of docs/results/performance.md. Needs quiet cores for an hour
	for name in step power explained scaling overheads sweeps certified monitor sequences optimizers sequence_growth own_module finding; do $(BIN)/python benchmarks/$$name.py || exit; done

format: .venv/has-test
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "grokscope needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/has-package
