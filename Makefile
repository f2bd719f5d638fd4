# Every target sets up what it needs in $(VENV), and reuses it afterwards.
PYTHON ?= python3
VENV ?= .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
BIN := $(VIRTUAL_ENV)/bin
# Without bytecode files, each of the many processes that the tests start compiles its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test build lint docs minimum sweep soak start-methods bench wheel packages

test: build
	cargo test --workspace --exclude paceline-bindings
	RUSTFLAGS="--cfg loom" cargo test -p paceline-core --release --test loom --target-dir target/loom
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml paceline._core
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup --no-loadscope-reorder

build: $(VENV)/.test-ready
	$(BIN)/maturin develop --release

lint: $(VENV)/.test-ready
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

# The API reference, from the docstrings.
docs: build
	$(BIN)/python .ci/api_docs.py docs/api

sweep: build
	PROPTEST_CASES=3000 cargo test -p paceline-atari
	$(BIN)/pytest -m sweep --timeout 0 --numprocesses auto

soak: build
	$(BIN)/pytest -m soak --timeout 0

# The tests of Python envs under forkserver, and scripts under spawn, on the oldest and the newest
# Python. It needs micromamba. One abi3 module serves every version.
start-methods: build
	set -e; for version in 3.10 3.14; do \
		prefix=target/python-$$version; \
		test -d $$prefix || micromamba create -qy -p ./$$prefix -c conda-forge python=$$version pip; \
		$$prefix/bin/python -m pip install --quiet cloudpickle "gymnasium[mujoco]" hypothesis \
			psutil pytest pytest-timeout pytest-xdist threadpoolctl tqdm; \
		START_METHOD=forkserver PYTHONPATH=$(CURDIR)/python $$prefix/bin/python -m pytest tests/python_envs; \
	done

# Run nothing else meanwhile. EnvPool's Procgen also needs Qt 5 (Debian's libqt5gui5).
# PufferLib pins a torch that it does not need here. A peer that cannot be had is reported missing.
bench: build
	-$(BIN)/python -m pip install --quiet --group bench
	-$(BIN)/python -m pip install --quiet --no-deps pufferlib-core
	-$(BIN)/paceline install procgen
	$(BIN)/python -m benches $(PARTS)

wheel: $(VENV)/.test-ready
	rm -f dist/*.whl
	$(BIN)/maturin build --release --locked --out dist
	$(BIN)/python .ci/check_install.py dist/*.whl

# Older pips refuse a named git URL that has no host.
packages: wheel
	rm -f dist/*.tar.gz
	$(BIN)/maturin sdist --out dist
	$(BIN)/python .ci/check_install.py dist/*.tar.gz "git+file://localhost$(CURDIR)"

# The oldest versions that pyproject.toml allows: first of the dependencies and the ROMs, because
# the other extras need a later numpy, and then of those. A test skips if its package is absent.
OLDEST := target/minimum
INSTALL_OLDEST := $(BIN)/uv pip install --quiet --compile-bytecode --python $(OLDEST)
EXTRAS ?= atari jax mujoco ray sb3 skrl torch torchrl
# Old JAX keeps every platform's route in a program's text, and numpy 1.25 cannot open a pickle
# that numpy 2 saved. Under numpy 1, gymnasium gives Reacher-v4 another dtype.
NEEDS_NEWER := only_its_platforms_route or a_saved_pickle_goes_on or Reacher-v4
minimum: wheel
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(OLDEST)
	$(INSTALL_OLDEST) --resolution lowest-direct --requirements pyproject.toml --extra atari
	$(INSTALL_OLDEST) dist/*.whl hypothesis psutil pytest pytest-timeout
	CI= $(OLDEST)/bin/pytest tests/contract \
		-k "not (procgen or coinrun or mujoco or Swimmer or to_sb3 or vectorized or mixed)"
	$(INSTALL_OLDEST) --resolution lowest-direct --requirements pyproject.toml $(EXTRAS:%=--extra %)
	$(INSTALL_OLDEST) pygame "opencv-python-headless<4.12"
	CI= $(OLDEST)/bin/pytest tests/adapters tests/mujoco tests/native_pool tests/ray_pool \
		tests/wrappers/test_conversion.py -k "not ($(NEEDS_NEWER))"

$(VENV)/.test-ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group test
	touch $@
