PYTHON ?= python3
VENV ?= .venv
RUN ?= runs/mnist
DATA ?= cifar10
TRAINING ?= training/cifar10-gpu
BIN := $(VENV)/bin
RUNTIME := $(VENV)/.installed
DEVELOPMENT := $(VENV)/.installed-dev
# pip compiles what it installs, except an editable project.
COMPILE := $(BIN)/python -m compileall -q cuda_ops gen_testing stylegan2_ada

.PHONY: install install-dev demo test lint test-newest test-lowest benchmark gpu-check gpu-train

install: $(RUNTIME)
install-dev: $(DEVELOPMENT)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(RUNTIME): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	$(COMPILE)
	touch $@

$(DEVELOPMENT): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	$(COMPILE)
	touch $(RUNTIME) $@

demo: $(RUNTIME)
	$(BIN)/gen-testing generate --out $(RUN)
	$(BIN)/gen-testing report $(RUN) $(if $(ALEXNET),--alexnet '$(ALEXNET)')

# Without bytecode, each of the tests' many subprocesses would compile the project again.
test: $(DEVELOPMENT)
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(DEVELOPMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-newest test-lowest: test-%:
	PYTHON='$(PYTHON)' ALEXNET='$(ALEXNET)' .ci/versions $*

benchmark: $(DEVELOPMENT)
	$(BIN)/python -m benchmarks.rendering
	$(BIN)/python -m benchmarks.style_mix
	$(BIN)/python -m benchmarks.first_flip
	$(BIN)/python -m benchmarks.coverage
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.sampling
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.stopping
	$(BIN)/python -m benchmarks.panel
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.large_run
	$(BIN)/python -m benchmarks.many_classes
	$(BIN)/python -m benchmarks.report_page
	$(BIN)/python -m benchmarks.whole_commands

gpu-check: $(DEVELOPMENT)
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA GPU.")'
	GEN_TESTING_KERNELS=compiled $(BIN)/pytest -k gpu tests/cuda_ops/test_kernels.py tests/stylegan2_ada/test_fused.py tests/test_bundled.py tests/sources/test_diffusion.py
	$(BIN)/python -m benchmarks.kernels --device cuda
	$(BIN)/python -m benchmarks.diffusion --device cuda

gpu-train: $(RUNTIME)
	$(BIN)/python -m scripts.gpu_train --data '$(DATA)' --out '$(TRAINING)'
