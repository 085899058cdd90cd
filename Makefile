PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint benchmark gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/gen-testing generate
	$(BIN)/gen-testing report runs/mnist

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.rendering
	$(BIN)/python -m benchmarks.style_mix
	$(BIN)/python -m benchmarks.first_flip
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.panel
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.large_run

gpu-check: $(INSTALLED)
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA card.")'
	GEN_TESTING_KERNELS=compiled $(BIN)/pytest -k card tests/test_kernels.py tests/test_fused.py tests/test_bundled.py
	$(BIN)/python -m benchmarks.kernels --device cuda
