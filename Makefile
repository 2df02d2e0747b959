PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test test-long triton lint docs

example: .venv/examples-installed
	$(BIN)/python -m hypermath.examples.clustering --dataset mnist --out runs/mnist $(ARGS)

test: .venv/dev-installed
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

# Hypothesis hunts for the worst errors against mpmath, for so many minutes on one core.
MINUTES ?= 30
SEED ?= 1
test-long: .venv/dev-installed
	$(BIN)/python -m pytest -s tests/manifolds/test_properties.py --minutes $(MINUTES) --seed $(SEED) $(ARGS)

# The GPU's kernels without a GPU: under Triton's interpreter, and compiled for two generations.
triton: .venv/dev-installed
	$(BIN)/python -m pytest -n 2 --dist worksteal --triton -k "not float64 and not threads" \
		tests/gpu/test_interpreted.py tests/engine/test_elementary.py tests/engine/test_formulas.py \
		tests/engine/test_memory.py tests/manifolds/test_accuracy.py tests/nn/test_routes.py $(ARGS)
	$(BIN)/python -m pytest -n 2 --dist worksteal tests/gpu/test_compiling.py $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev-installed
	$(BIN)/sphinx-build -W --keep-going -q -b doctest docs docs/_build/doctest
	$(BIN)/sphinx-build -W --keep-going -q -b html docs docs/_build/html

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/examples-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[examples]"
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[examples,dev,integration]"
	touch $@ .venv/examples-installed
