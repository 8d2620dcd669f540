PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
# The tests' data is small, so more threads per worker would only fight each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
RESOLVE := $(BIN)/uv pip compile pyproject.toml --python=python3.11 --no-progress
# PyTorch can take gigabytes, so its tests and benchmarks are skipped without EXTRAS=torch or text.
WITH_EXTRAS := $(EXTRAS:%=$(VENV)/.extra-%)
# What other versions of Python and the libraries are most likely to break: the manual's examples,
# the kernels of every approach, frames, files, users' models, plots and clusters.
PORTABLE := tests/test_docs.py::test_a_pages_examples_run tests/approaches/test_contract.py \
	tests/test_jit.py tests/cli/test_commands.py tests/data tests/files tests/models \
	tests/plots/test_every_plot.py tests/test_running.py::test_a_dask_cluster_gives_the_same_values

.PHONY: demo test test-portable test-lowest lint wheel benchmarks paper
.DELETE_ON_ERROR:

demo: $(VENV)/.base
	$(BIN)/flowshap demo

test: $(VENV)/.dev $(WITH_EXTRAS)
	$(ONE_THREAD) $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(TESTS)

# Two versions of numba would overwrite each other's kernels in the source tree.
test-portable:
	NUMBA_CACHE_DIR=$(abspath $(VENV))/numba $(MAKE) test TESTS="$(PORTABLE) $(TESTS)"

test-lowest: $(VENV)/lowest.txt
	$(MAKE) test-portable PYTHON=python3.11 VENV=$(VENV)-lowest CONSTRAINTS=$<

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

$(VENV)/.base: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# shapflow asks for XGBoost's GPU build; the dev extra has the CPU one and all else that it needs.
$(VENV)/.dev: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps shapflow==0.0.1
	touch $@

# What users install is at its lower bound in pyproject.toml. All else keeps its pin where it can,
# as uv prefers the versions that its output file already holds.
$(VENV)/lowest.txt: $(VENV)/.dev
	$(RESOLVE) --resolution=lowest-direct --no-deps --extra=vine --extra=vaeac --extra=dask \
		--extra=skops >$(VENV)/bounds.txt
	cp constraints.txt $@
	$(RESOLVE) --extra=dev --constraint=$(VENV)/bounds.txt --quiet --output-file=$@

$(VENV)/.peers: $(VENV)/.dev
	$(INSTALL) --editable '.[peers]'
	touch $@

$(VENV)/.extra-%: $(VENV)/.dev
	$(INSTALL) --editable '.[$*]'
	touch $@
