PYTHON ?= python3
VENV ?= .venv
LIBRARIES_VENV ?= .cache/libraries-venv
WORKERS ?= 2
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(INSTALL_FLAGS)

.PHONY: demo install test test-libraries lint format

demo: $(VENV)/.installed
	@$(BIN)/inplace-doctor diagnose demo/issue.md --repo demo/project

install: $(VENV)/.installed

test: lint
	$(BIN)/python tests/standin/fetch_openapi.py
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(PYTEST_ARGS)

test-libraries: $(LIBRARIES_VENV)/.installed
	REQUIRE_LIBRARIES=1 $(LIBRARIES_VENV)/bin/pytest tests/libraries/test_real_*.py $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# The op table was generated on the torch release that constraints.txt names.
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --constraint constraints.txt --editable '.[torch,dev]'
	@touch $@ $(VENV)/.installed

# Apart from the other tests, which must pass without these libraries. requirements.txt names its own torch.
$(LIBRARIES_VENV)/.installed: pyproject.toml tests/libraries/requirements.txt
	$(PYTHON) -m venv $(LIBRARIES_VENV)
	$(LIBRARIES_VENV)/bin/python -m pip install --quiet --disable-pip-version-check \
		--requirement tests/libraries/requirements.txt --editable '.[torch,dev]'
	@touch $@
