# Every target makes the virtual environment that it needs. Pass extra arguments as ARGS="...".
PYTHON ?= python3
VENV ?= .venv
PLAIN_VENV ?= .venv-plain
FUZZ_VENV ?= .venv-fuzz
BIN := $(VENV)/bin
PYTEST := -m pytest --numprocesses=auto --dist=worksteal

# An editable install sees every change to the source, except to a module that is compiled.
DECLARATIONS := $(shell find src -name '*.pxd')
BUILD_INPUTS := pyproject.toml setup.py $(DECLARATIONS) $(DECLARATIONS:.pxd=.py)

.PHONY: help run test test-slow test-full test-plain lint format bench chaos simulate fuzz clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/.installed ## Start a broker on 127.0.0.1:9092
	@exec $(BIN)/ottla serve $(ARGS)

test: $(VENV)/.installed-dev ## Run every test but the slow suites
	$(BIN)/python $(PYTEST) $(ARGS)

test-slow: $(VENV)/.installed-dev ## Run a share of each slow suite
	$(BIN)/python $(PYTEST) -m slow $(ARGS)

test-full: $(VENV)/.installed-dev ## Run every test, and the slow suites whole
	OTTLA_TEST_WHOLE=1 $(BIN)/python $(PYTEST) -m "" $(ARGS)

# Installs from a copy of the source, so that nothing compiled earlier can find its way in.
test-plain: $(PLAIN_VENV)/bin/python ## Run the tests on an install made without a C compiler
	rm -rf build/plain && mkdir -p build/plain
	tar -cf - --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ \
		pyproject.toml setup.py MANIFEST.in README.md src | tar -xf - -C build/plain
	CC=false $(PLAIN_VENV)/bin/python -m pip install --quiet --disable-pip-version-check './build/plain[dev]'
	$(PLAIN_VENV)/bin/ottla --version | grep 'plain Python'
	$(PLAIN_VENV)/bin/python $(PYTEST) $(ARGS)

lint: $(VENV)/.installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src bench
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.installed-dev ## Measure Ottla beside Apache Kafka (needs Java 17, Maven and Go)
	$(BIN)/python -m bench $(ARGS)

chaos: $(VENV)/.installed-dev ## Fault a real cluster for ten minutes, and check what it kept (needs Java 17 and Maven)
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: $(VENV)/.installed-dev ## Fault simulated clusters: 200 seeds, or as in ARGS="--seed 7 --trace"
	$(BIN)/python -m tests.simulation $(ARGS)

fuzz: $(FUZZ_VENV)/.installed-fuzz ## Fuzz each target for ten minutes, or as in ARGS="batches --minutes 1" (needs clang)
ifdef ARGS
	$(FUZZ_VENV)/bin/python -m tests.fuzz $(ARGS)
else
	for target in requests batches recovery; do $(FUZZ_VENV)/bin/python -m tests.fuzz $$target || exit; done
endif

clean: ## Remove the environments and all that was built
	rm -rf $(VENV) $(PLAIN_VENV) $(FUZZ_VENV) build dist src/*.egg-info
	find src -name '*.so' -delete

%/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Ottla needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $* || { rm -f $@; exit 1; }

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(FUZZ_VENV)/.installed-fuzz: pyproject.toml | $(FUZZ_VENV)/bin/python
	$(FUZZ_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	@touch $@

.PRECIOUS: %/bin/python
