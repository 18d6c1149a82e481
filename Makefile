PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Installs skip compiling, so Python must keep the bytecode of what it does import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test checks pytest bench docs catalogue pictures release-check clean

demo: $(VENV)/.installed
	$(BIN)/python examples/wine.py build/wine.csv
	$(BIN)/dualflat fit build/wine.csv --describe cultivar --model build/wine.dualflat --report build/wine.html

test: checks pytest

checks: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.dev
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal

# Some hosts pin OpenBLAS to an old kernel, which would slow every contestant.
bench: $(VENV)/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(CASES)

docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q --fail-on-warning docs build/site

catalogue pictures: $(VENV)/.installed
	$(BIN)/python scripts/$@.py

release-check: $(VENV)/.installed
	$(BIN)/pip install -q uv
	$(BIN)/python scripts/check_release.py $(CASES)

clean:
	rm -rf $(VENV) build dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -q --no-compile -e ".[dev]"
	touch $@

$(VENV)/.docs: $(VENV)/.installed
	$(BIN)/pip install -q --no-compile -e ".[docs]"
	touch $@

$(VENV)/.peers: $(VENV)/.dev benchmarks/peers.txt
	$(BIN)/pip install -q -r benchmarks/peers.txt
	touch $@
