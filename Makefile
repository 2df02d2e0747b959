PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: example test test-slow test-long triton lint docs released-docs

example: .venv/examples-installed
	$(BIN)/python -m hypermath.examples.clustering --dataset mnist --out runs/mnist $(ARGS)

# The quick tier. A path or -k in ARGS runs all that it names, slow tests too.
test: .venv/test-installed
	$(PYTEST) $(ARGS)

# Compiling, browsers, other projects, subprocesses, long runs, and the rest of each sweep.
test-slow: .venv/dev-installed
	$(PYTEST) -m slow $(ARGS)

# Hypothesis hunts for the worst errors against mpmath, for so many minutes on one core.
MINUTES ?= 30
SEED ?= 1
test-long: .venv/test-installed
	$(BIN)/python -m pytest -s tests/manifolds/test_properties.py --minutes $(MINUTES) --seed $(SEED) $(ARGS)

# The GPU's kernels without a GPU: under Triton's interpreter, and compiled for two generations.
triton: .venv/dev-installed
	$(PYTEST) --triton -k "not float64 and not threads" \
		tests/gpu/test_interpreted.py tests/engine/test_elementary.py tests/engine/test_formulas.py \
		tests/engine/test_memory.py tests/manifolds/test_accuracy.py tests/nn/test_routes.py $(ARGS)
	$(PYTEST) tests/gpu/test_compiling.py $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev-installed
	$(BIN)/sphinx-build -W --keep-going -q -b doctest docs docs/_build/doctest
	$(BIN)/sphinx-build -W --keep-going -q -b html docs docs/_build/html

# Each failure needs an upgrade step in the changelog. The architecture page is not for users.
RELEASE := c4897f3
released-docs: .venv/dev-installed
	rm -rf docs/_build/released && mkdir -p docs/_build/released
	git archive $(RELEASE):docs | tar -x -C docs/_build/released --exclude architecture.rst
	$(BIN)/sphinx-build -q -b doctest docs/_build/released docs/_build/released/_build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/examples-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[examples]"
	touch $@

.venv/test-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[examples,testing,test]"
	touch $@ .venv/examples-installed

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[examples,testing,test,dev,integration]"
	touch $@ .venv/test-installed .venv/examples-installed
