PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint install-check benchmarks

demo: $(VENV)/.product
	$(BIN)/radiofix demo --db demo.db

# The tests start many processes, each of which would compile the package where Python may not write bytecode.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ARGS=--git installs from a git URL instead; ARGS=--cold lends it no compiled kernels;
# ARGS=--lowest takes the lowest version of each dependency that pyproject.toml allows.
install-check: $(VENV)/.product
	$(BIN)/python .ci/check_install.py $(ARGS)

# BENCHMARKS=speed picks some; ARGS=--write puts the tables into the docs. One that fails does not stop the rest.
BENCHMARKS ?= $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))
benchmarks: $(VENV)/.benchmarks
	@failed=; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python benchmarks/$$name.py $(ARGS) || failed="$$failed $$name"; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@ $(VENV)/.product
