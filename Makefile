# Every target sets up what it needs in $(VENV), and reuses it afterwards.
PYTHON ?= python3
VENV ?= .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
BIN := $(VIRTUAL_ENV)/bin

.PHONY: test build lint sweep soak bench

test: build
	cargo test --workspace --exclude paceline-bindings
	RUSTFLAGS="--cfg loom" cargo test -p paceline-core --release --test loom --target-dir target/loom
	$(BIN)/python -m mypy.stubtest paceline._core
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

build: $(VENV)/.test-ready
	$(BIN)/maturin develop --release

lint: $(VENV)/.test-ready
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

sweep: build
	PROPTEST_CASES=3000 cargo test -p paceline-atari
	$(BIN)/pytest -m sweep --timeout 0 --numprocesses auto

soak: build
	$(BIN)/pytest -m soak --timeout 0

# Run nothing else meanwhile. EnvPool's Procgen also needs Qt 5 (Debian's libqt5gui5).
bench: build
	$(BIN)/python -m pip install --quiet --group bench
	$(BIN)/paceline install procgen
	set -e; for part in six atari57 pipelines startup costs; do python benches/atari.py $$part; done
	set -e; for name in classic procgen python_envs ray_pool send_recv wrappers; do python benches/$$name.py; done
	python benches/python_envs.py --overlap

$(VENV)/.test-ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group test
	touch $@
