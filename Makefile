PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Installs skip compiling, so Python must keep the bytecode of what it does import.
unexport PYTHONDONTWRITEBYTECODE
# uv installs five times as fast as pip, but reads none of its settings. So it is told of pip's
# local wheels, and pip takes over if it fails, as it may behind a mirror.
WHEELS = $(or $(PIP_FIND_LINKS),$(shell $(BIN)/pip config get global.find-links 2>/dev/null))
install = $(BIN)/uv pip install -q --python $(VENV) $(WHEELS:%=--find-links %) $(1) \
	|| $(BIN)/pip install -q --no-compile $(1)

.PHONY: demo test checks pytest bench gpu kernels docs outputs catalogue pictures figures release-check clean

demo: $(VENV)/.installed
	$(BIN)/python examples/wine.py build/wine.csv
	$(BIN)/dualflat fit build/wine.csv --describe cultivar --model build/wine.dualflat --report build/wine.html

test: checks pytest

checks: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The workers fill the cores, so further threads of BLAS or OpenMP would only spin, waiting for one.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal
IS_LATE = [ -n "$$DUALFLAT_DEADLINE" ] && [ $$(date +%s) -gt "$$DUALFLAT_DEADLINE" ]

pytest: $(VENV)/.dev
	$(PYTEST) -m "not long"
	@if $(IS_LATE); then echo "The deadline has passed, so no long test ran."; else $(PYTEST) -m long; fi

# Some hosts pin OpenBLAS to an old kernel, which would slow every contestant.
bench: $(VENV)/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(CASES)

gpu: $(VENV)/.gpu-peers
	$(BIN)/python -c "import torch; print(torch.cuda.get_device_name())"
	$(BIN)/pytest -q --numprocesses=4 tests/device
	$(BIN)/python -m benchmarks gpu

kernels: $(VENV)/.dev
	$(BIN)/python scripts/compile_kernels.py

docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q --fail-on-warning docs build/site

outputs: $(VENV)/.dev
	$(BIN)/python scripts/outputs.py $(CASES)

catalogue pictures figures: $(VENV)/.installed
	$(BIN)/python scripts/$@.py

release-check: $(VENV)/.installed
	$(BIN)/python scripts/check_release.py $(CASES)

clean:
	rm -rf $(VENV) build dist

$(VENV)/.uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile uv
	touch $@

$(VENV)/.installed: $(VENV)/.uv pyproject.toml
	$(call install,-e .)
	touch $@

$(VENV)/.dev: $(VENV)/.uv pyproject.toml
	$(call install,-e ".[dev]" -e ".[docs]")
	touch $@ $(VENV)/.installed $(VENV)/.docs

$(VENV)/.docs: $(VENV)/.uv pyproject.toml
	$(call install,-e ".[docs]")
	touch $@

$(VENV)/.peers: $(VENV)/.dev benchmarks/peers.txt
	$(call install,-r benchmarks/peers.txt)
	touch $@

$(VENV)/.gpu-peers: $(VENV)/.dev benchmarks/gpu-peers.txt
	$(call install,-e ".[torch]" -r benchmarks/gpu-peers.txt)
	touch $@
