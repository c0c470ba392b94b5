# Every target does its own set-up. Choose the interpreter with, say, `make test PYTHON=python3.12`.
PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo ui lint test test-all bench check-isaac clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints/sim-assets.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints/sim-assets.txt --editable '.[dev,cluster,mitsuba]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/sim-assets demo

ui: $(INSTALLED)
	$(BIN)/sim-assets ui

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(INSTALLED)
	$(BIN)/pytest -n 2 -m 'not slow'

test-all: $(INSTALLED) .envs/lerobot-0.3.3/installed .envs/lerobot-0.7.1/installed .envs/av-15/installed .envs/av-19/installed .envs/dagster-1.13.0/installed .envs/robosuite/installed .envs/released/installed .envs/seaweedfs/installed
	$(BIN)/pytest -n 2 --dist loadfile -m slow

bench: $(INSTALLED) .envs/lerobot-0.7.1/installed .envs/released/installed .envs/robosuite/installed
	$(BIN)/python -m benchmarks $(ARGS)

.envs/lerobot-%/installed: constraints/lerobot-%.txt scripts/make-env | $(INSTALLED)
	scripts/make-env $(@D) --requirement $<

# The list is complete, but for PyTorch and the rest of what robomimic needs only to train.
# Of gym-aloha only the scenes are used.
.envs/robosuite/installed: constraints/robosuite.txt scripts/make-env | $(INSTALLED)
	scripts/make-env $(@D) --no-deps --requirement $<

.envs/released/installed: scripts/install-release | $(INSTALLED)
	scripts/install-release $(@D)

# The S3 server that publishing is tested against. Debian has no package of it.
.envs/seaweedfs/installed: constraints/seaweedfs.txt
	@test -n "$(CONDA)" || { echo "SeaweedFS comes from conda-forge. Install micromamba, mamba or conda." >&2; exit 1; }
	rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge --file $<
	touch $@

.envs/av-%/installed: pyproject.toml constraints/sim-assets.txt scripts/make-env | $(INSTALLED)
	grep -v '^av==' constraints/sim-assets.txt | scripts/make-env $(@D) --constraint - --editable . psutil pytest 'av==$*.*'

.envs/dagster-%/installed: pyproject.toml constraints/sim-assets.txt constraints/dagster-%.txt scripts/make-env | $(INSTALLED)
	grep -v '^dagster' constraints/sim-assets.txt | scripts/make-env $(@D) --constraint - --constraint constraints/dagster-$*.txt --editable '.[cluster]' httpx2 psutil pytest pytest-xdist

# Opt-in: it downloads NVIDIA's Isaac Sim wheels, only to read them.
check-isaac: $(INSTALLED)
	scripts/check-isaac

clean:
	rm -rf .venv .envs dist
