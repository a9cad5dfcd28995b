PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
NATIVE := $(shell find include lib tools python/ext -type f)
CXX_SOURCES := $(filter %.h %.cpp,$(NATIVE))
DEBIAN_PACKAGES := libmlir-22-dev mlir-22-tools llvm-22-dev libzstd-dev zlib1g-dev g++ ccache

export PATH := $(BIN):$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
export MLIR_NVGPU_CACHE_DIR := $(CURDIR)/build/cache

.PHONY: setup demo test lint suite test-assertions format wheel

setup: $(VENV)/installed

demo: setup
	python examples/bias_relu.py

test: lint suite

lint: setup
	ruff check
	ruff format --check
	mypy
	@clang-format --dry-run --Werror $(CXX_SOURCES)
	typos

suite: setup
	lit --succinct --verbose test
	pytest --numprocesses auto --quiet

# The same tests on a build of MLIR that has its assertions on.
test-assertions:
	MLIR_DIR=wheels SKBUILD_BUILD_DIR=build/assertions/cmake $(MAKE) suite VENV=build/assertions/venv

format: setup
	ruff check --fix
	ruff format
	@clang-format -i $(CXX_SOURCES)

# For another Python: make wheel PYTHON=python3.12 VENV=build/venv312
wheel: $(VENV)/tools
	pip wheel --no-build-isolation --no-deps --wheel-dir dist .

# Without root or these packages, the build takes MLIR from wheels.
$(VENV)/tools: pyproject.toml cmake/build_backend.py
	if [ -z "$$MLIR_DIR" ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null \
	    && ! dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1; then \
	  apt-get update && if apt-cache show libmlir-22-dev >/dev/null 2>&1; then \
	    apt-get install --yes --no-install-recommends $(DEBIAN_PACKAGES); fi; \
	fi
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --group dev $$($(BIN)/python -c \
	  'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])')
	$(BIN)/pip install --quiet pip $$(cd cmake && $(BIN)/python -c \
	  'import build_backend; print(*build_backend.mlir_requirements())')
	touch $@

$(VENV)/installed: $(VENV)/tools $(NATIVE) CMakeLists.txt python/CMakeLists.txt $(wildcard cmake/*.cmake)
	@echo "Building the compiler; the first build takes some minutes."
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@
