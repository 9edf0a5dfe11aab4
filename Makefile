PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint oracle

demo: $(VENV)/installed
	$(BIN)/swinmamba demo demo-output

# The workers share the cores, so a thread that waits must not spin.
test: $(VENV)/installed
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# mamba-ssm and causal-conv1d without their CUDA kernels: the tests compare with their Python code.
oracle: $(VENV)/installed
	$(BIN)/pip install setuptools wheel
	MAMBA_SKIP_CUDA_BUILD=TRUE MAMBA_FORCE_BUILD=TRUE \
	CAUSAL_CONV1D_SKIP_CUDA_BUILD=TRUE CAUSAL_CONV1D_FORCE_BUILD=TRUE \
	$(BIN)/pip install --no-build-isolation --no-deps mamba-ssm==2.3.2.post1 causal-conv1d==1.7.0

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e ".[dev]"
	touch $@
