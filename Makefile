PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests' data is small, so more threads per worker would only fight each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# PyTorch can take gigabytes, so its tests and benchmarks are skipped without EXTRAS=torch or text.
WITH_EXTRAS := $(EXTRAS:%=$(VENV)/.extra-%)

.PHONY: demo test lint wheel benchmarks paper

demo: $(VENV)/.base
	$(BIN)/flowshap demo

test: $(VENV)/.dev $(WITH_EXTRAS)
	$(ONE_THREAD) $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The wheel is built from the sdist, and must run the demo in an empty environment.
wheel: $(VENV)/.dev
	rm -rf dist
	$(BIN)/python -m build >/dev/null
	set -e; trial=$$(mktemp -d); trap 'rm -rf "$$trial"' EXIT; \
	$(BIN)/python -m venv "$$trial/env"; \
	"$$trial/env/bin/python" -m pip install --quiet --constraint constraints.txt dist/*.whl; \
	cd "$$trial"; env/bin/flowshap demo

benchmarks: $(VENV)/.peers $(WITH_EXTRAS)
	$(BIN)/python -m benchmarks $(TOPICS)

paper: $(VENV)/.dev
	$(BIN)/python -m benchmarks paper

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# shapflow asks for XGBoost's GPU build; the dev extra has the CPU one and all else that it needs.
$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps shapflow
	touch $@

$(VENV)/.peers: $(VENV)/.dev
	$(INSTALL) --editable '.[peers]'
	touch $@

$(VENV)/.extra-%: $(VENV)/.dev
	$(INSTALL) --editable '.[$*]'
	touch $@
