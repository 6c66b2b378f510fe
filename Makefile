PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/ready
NEVER_IMPORTED := site-packages/.*\b(tests|nvidia|mypyc?|pip)/
INSTALL := $(BIN)/pip install --quiet --no-deps --no-compile

# PyPI's torch for x86 Linux cannot load without 4 GB of CUDA packages; conda-forge has one that can.
# It is chosen for a new .venv on a machine with no GPU and no SLURM, but not for tests, which use the pins.
BASE := .venv/conda
CPU_PINS := python=3.11 'pytorch=2.13.0=cpu*' 'torchvision=0.28.0=cpu*'
find_program = $(firstword $(foreach program,$(1),$(shell command -v $(program))))
CONDA ?= $(or $(call find_program,micromamba mamba conda),$(MAMBA_EXE),$(CONDA_EXE))
PREFERS_PYPI := $(or $(call find_program,nvidia-smi sbatch),$(filter-out run setup,$(MAKECMDGOALS)),$(filter-out Linux x86_64,$(shell uname -sm)),$(filter-out file,$(origin PYTHON)))
# PyPI's build is for CUDA 13. These come from PyTorch's own index; cu126 runs on older drivers.
CUDA_BUILDS := cu126 cu130
WITHOUT_TORCH := grep -Ev '^(torch|triton|nvidia-|cuda-)' envs/requirements.txt > .venv/requirements.txt
INSTALLED_CUDA := $(notdir $(wildcard $(addprefix .venv/,$(CUDA_BUILDS))))
INSTALLED := $(if $(wildcard $(BIN)/python),$(if $(wildcard $(BASE)),cpu,$(or $(INSTALLED_CUDA),pypi)))
TORCH ?= $(or $(INSTALLED),$(if $(PREFERS_PYPI),pypi,$(if $(CONDA),cpu,pypi)))
ifneq ($(TORCH),$(filter cpu pypi $(CUDA_BUILDS),$(or $(INSTALLED),$(TORCH))))
$(error TORCH is cpu, pypi, cu126 or cu130. To change it for this checkout, delete .venv first)
endif

.PHONY: run setup test lint test-slow test-slurm bench docs pins

run: $(READY)
	@$(BIN)/fundusflow run --cores $(CORES) --configfile "$(or $(CONFIG),config/config.yaml)"

setup: $(READY)

$(READY): envs/requirements.txt pyproject.toml
ifeq ($(TORCH),cpu)
	@test -n "$(CONDA)" || { echo "TORCH=cpu needs micromamba, mamba or conda."; exit 1; }
	@echo "Installing torch for CPUs only, from conda-forge. For GPUs: rm -r .venv; make setup TORCH=pypi"
	test -f $(BASE)/ready || { rm -rf $(BASE) && "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/$(BASE)" \
		--override-channels --channel conda-forge $(CPU_PINS) && touch $(BASE)/ready; }
	@$(BASE)/bin/python envs/check_platform.py
	$(BASE)/bin/python -m venv --system-site-packages .venv
	$(WITHOUT_TORCH)
	$(INSTALL) --ignore-installed --requirement .venv/requirements.txt
else ifeq ($(TORCH),pypi)
	@$(PYTHON) envs/check_platform.py
	$(PYTHON) -m venv .venv
	$(INSTALL) --requirement envs/requirements.txt
else
	@$(PYTHON) envs/check_platform.py
	$(PYTHON) -m venv .venv
	touch .venv/$(TORCH)
	$(WITHOUT_TORCH)
	$(INSTALL) --requirement .venv/requirements.txt
	$(BIN)/pip install --quiet --no-compile --index-url https://download.pytorch.org/whl/$(TORCH) \
		$$(sed -nE 's/^(torch(vision)?==[0-9.]+).*/\1+$(TORCH)/p' envs/requirements.txt)
endif
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@# Without bytecode each job starts three times slower. pip would compile on one core, tests and all.
	-$(BIN)/python -m compileall -qq -j0 -x '$(NEVER_IMPORTED)' .venv/lib workflow/scripts
	touch $@

test: lint
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

test-slow: $(READY)
	$(BIN)/pytest -m "not slurm"

test-slurm: $(READY)
	tests/slurm/cluster.sh install
	$(BIN)/pytest -m slurm

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(READY)
	$(BIN)/python -m fundusflow.config.reference > config/README.md

pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --no-header --output-file envs/requirements.txt
