# Every target does its own set-up in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
LITELLM ?= .cache/litellm-guide/bin/litellm
PINS := pyproject.toml constraints.txt

.PHONY: demo test test-slow test-install test-litellm test-local lint engine real-audit real-sampling
.NOTPARALLEL:

# An audit of endpoints and one of a log, with no key or model download.
demo: .venv/installed-core
	$(BIN)/modelvouch demo
	$(BIN)/modelvouch demo log

# For example: make test ARGS="tests/wire -k retry"
test: .venv/installed-dev
	$(PYTEST) -m "not (slow or engine or install)" $(ARGS)

# Long simulations, drills on real processes, the manual's examples and, after `make engine`, llama.cpp.
test-slow: .venv/installed-dev
	$(PYTEST) -m "slow or engine" $(ARGS)

# Installs a wheel, and then a git URL, outside the checkout, and uses each.
test-install: .venv/installed-dev
	$(BIN)/pytest -m install tests/manual $(ARGS)

# The configs in examples/litellm, with the real LiteLLM. It is large, so it has its own environment.
test-litellm: .venv/installed-dev $(LITELLM)
	LITELLM=$(abspath $(LITELLM)) $(BIN)/pytest tests/manual/beside_litellm.py $(ARGS)

.cache/litellm-guide/bin/litellm:
	$(PYTHON) -m venv .cache/litellm-guide
	.cache/litellm-guide/bin/pip install --quiet 'litellm[proxy]==1.108.22'

# Scoring with real local weights, which it downloads (270 MB). PyTorch is large, so it has its own
# environment, in which benchmarks/scoring runs too.
test-local: .cache/local/installed
	.cache/local/bin/pytest --noconftest tests/scoring/with_weights.py $(ARGS)

.cache/local/installed: $(PINS)
	$(PYTHON) -m venv .cache/local
	grep -v '^tokenizers==' constraints.txt > .cache/local/constraints.txt
	.cache/local/bin/pip install --quiet --disable-pip-version-check --no-compile \
		-c .cache/local/constraints.txt -e '.[engine,local]' pytest pytest-asyncio
	@touch $@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# llama.cpp and SmolLM2-135M-Instruct, for the tests marked `engine`. Downloads about 1 GB, and
# needs micromamba unless LLAMA_CPP_BIN names a folder with llama-server and llama-quantize.
engine: .venv/installed-engine
	[ -n "$(LLAMA_CPP_BIN)" ] || sh benchmarks/engine/install.sh
	$(BIN)/python -m benchmarks.engine

# Audits a second F16 server and a Q4_0 server against an F16 reference. Takes 30 to 50 minutes.
real-audit: engine
	$(BIN)/python -m benchmarks.real_engine

# Runs AFL and EFL on the same weights, at the same temperature and at another.
real-sampling: engine
	$(BIN)/python -m benchmarks.real_sampling

# pip arrives last, so an interrupted set-up is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "modelvouch needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed-core: $(PINS) | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-%: $(PINS) | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ .venv/installed-core
