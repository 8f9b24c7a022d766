# Every target sets up what it needs in .venv. `make study STUDY=textbook` runs another preset or file.
STUDY ?= quick
ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
# Without stored bytecode, every process that a test starts would compile torch again, which takes ten seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: study quick test test-long lint bench notebooks test-gpu test-cluster test-lens4

study: .venv/.installed
	$(BIN)/interp study $(STUDY)

# One process, given only the files that it needs: a second one, or the other files, would spend longer on imports.
quick: .venv/.installed-dev
	$(BIN)/pytest -m quick $$(grep -rl --include='test_*.py' 'mark\.quick' tests)

# The kernel is built first, or each test process would build its own, and compile torch's bytecode as well.
test: .venv/.installed-dev
	$(BIN)/python -c 'from interp.model.engines.fused import build; build.library()'
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

test-long: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m long

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/.installed
	$(BIN)/python -m benchmarks $(ONLY)

notebooks: .venv/.installed-dev
	$(BIN)/python notebooks/refresh.py

test-gpu: .venv/.installed-dev
	$(BIN)/python -c 'from interp import machine; raise SystemExit(machine.gpu_fault())'
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks gpu

test-cluster: .venv/.installed-dev
	tests/with-slurm.sh $(BIN)/pytest -m cluster

test-lens4: .venv/.installed-dev
	$(PYTHON) -m venv .venv-lens4
	.venv-lens4/$(SCRIPTS)/pip install --quiet --upgrade "$$(grep '^torch==' constraints.txt)" 'transformer-lens>=4,<5'
	LENS4_PYTHON=.venv-lens4/$(SCRIPTS)/python $(BIN)/pytest -m lens4

# The tested versions have no builds for some systems, such as macOS 13 and Python 3.15. There it takes any that
# pyproject.toml allows, unless PINNED=1. With --only-binary, pip gives up before it starts to compile a library.
PINS := --constraint constraints.txt --only-binary numpy,pandas,pydantic-core,scipy
PIP := $(BIN)/python -m pip install --quiet

define install
@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
  echo "interp needs Python 3.11 or later, which $(PYTHON) is not: install one, and add its name to the command, as in PYTHON=python3.13." >&2; exit 2; }
@$(PYTHON) -c 'import platform, sys; sys.exit((platform.system(), platform.machine()) == ("Darwin", "x86_64"))' || { \
  echo "interp needs torch 2.6 or later, which pip does not have for Intel Macs: use Colab, or on Apple silicon a Python built for arm64." >&2; exit 2; }
$(PYTHON) -m venv .venv
@echo "Installing into .venv, which may take some minutes."
@$(PIP) $(PINS) $(1) $(if $(PINNED),,2>.venv/pinned.log || { \
  echo "The tested versions could not be installed (.venv/pinned.log says why). Trying others." >&2; $(PIP) $(1); } || { \
  echo "interp needs a network and a Python that torch has a build for: to try another, delete .venv and add its name to the command, as in PYTHON=python3.13." >&2; exit 2; })
endef

.venv/.installed: pyproject.toml constraints.txt
	$(call install,--editable .)
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt
	$(call install,--no-compile --editable '.[dev]')
	touch .venv/.installed $@
