# Every target sets up what it needs in $(VENV), and reuses it afterwards.
PYTHON ?= python3
VENV ?= .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
BIN := $(VIRTUAL_ENV)/bin

.PHONY: test build lint sweep soak

test: build
	cargo test --workspace --exclude paceline-bindings
	$(BIN)/pytest

build: $(VENV)/.test-ready
	$(BIN)/maturin develop --release

lint: $(VENV)/.test-ready
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

sweep: build
	$(BIN)/pytest -m sweep --timeout 0

soak: build
	$(BIN)/pytest -m soak --timeout 0

$(VENV)/.test-ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group test
	touch $@
