# Every target sets up what it needs in $(VENV), and reuses it afterwards.
PYTHON ?= python3
VENV ?= .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
BIN := $(VIRTUAL_ENV)/bin
# Without bytecode files, each of the many processes that the tests start compiles its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test build lint docs old-stack test-with-cleanrl test-with-others minimum sweep sweep-ale-py soak start-methods bench wheel packages test-aarch64 test-windows check-macos

LOOM := RUSTFLAGS="--cfg loom" cargo test -p paceline-core -p paceline-workers --test loom --target-dir target/loom

test: build
	cargo test --workspace --exclude paceline-bindings --tests
	$(LOOM)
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
	# The models of three and four threads take too long with this bound.
	LOOM_MAX_PREEMPTIONS=2 $(LOOM) --release -- --skip two_guests --skip workers_bring_in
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

# Other platforms, from Debian 12 on x86-64. See docs/platforms.md.
test-aarch64 test-windows: test-%:
	platforms/$*.sh $(TESTS)
check-macos:
	platforms/macos.sh

# Run nothing else meanwhile. EnvPool's Procgen also needs Qt 5 (Debian's libqt5gui5).
# PufferLib pins a torch that it does not need here. A peer that cannot be had is reported missing.
bench: build target/old/with-cleanrl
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

# The old libraries have no wheels for a later Python than 3.10, which comes from micromamba.
OLD_PYTHON := target/old/python
UV := $(OLD_PYTHON)/bin/uv --quiet
$(OLD_PYTHON):
	micromamba create -qy -p ./$@ -c conda-forge python=3.10 uv

# Before 0.9, ale-py came without ROMs.
COPY_ROMS = cp $(VENV)/lib/*/site-packages/ale_py/roms/*.bin $(1)/lib/*/site-packages/ale_py/roms

# An environment with one group's pins. Of SB3 only single files are loaded, which need no torch.
target/old/with-%: pyproject.toml | $(OLD_PYTHON) $(VENV)/.test-ready
	$(UV) venv --clear --python $(OLD_PYTHON) $@.new --relocatable
	$(UV) pip install --python $@.new --requirements pyproject.toml --group with-$* --group old-stack-tools
	$(UV) pip install --python $@.new --no-deps stable-baselines3==2.0.0
	$(if $(filter cleanrl,$*),$(UV) pip install --python $@.new --python-version 3.8 --no-deps atari-py==0.2.9 six)
	$(call COPY_ROMS,$@.new)
	rm -rf $@ && mv $@.new $@

# Compares every game with a release of ale-py, as is required before it is listed as verified.
ALE_PY ?= $(shell $(BIN)/python -c "from paceline._families.atari.ale_stand_in import VERIFIED; print(*VERIFIED)")
sweep-ale-py: export PYTHONPATH := $(CURDIR)/python
sweep-ale-py: build $(OLD_PYTHON)
	set -e; for release in $(ALE_PY); do \
	  $(UV) venv --clear --python $(OLD_PYTHON) target/old/ale-py; \
	  $(UV) pip install --python target/old/ale-py --requirements pyproject.toml --group old-stack-tools ale-py==$$release; \
	  $(call COPY_ROMS,target/old/ale-py); \
	  target/old/ale-py/bin/python -m pytest tests/compat/test_ale_stand_in.py -m 'sweep or not sweep'; \
	done

OTHER_STACKS := $(addprefix target/old/with-,gym-0-23 gym-0-26 gymnasium-1-0)
old-stack: build
	$(MAKE) --jobs 2 --output-sync test-with-cleanrl test-with-others
test-with-%: export PYTHONPATH := $(CURDIR)/python
test-with-cleanrl: target/old/with-cleanrl
	$</bin/python -m pytest tests/old_stack
test-with-others: $(OTHER_STACKS)
	set -e; for stack in $^; do $$stack/bin/python -m pytest -p no:cacheprovider tests/old_stack tests/compat/test_ale_stand_in.py -m 'every_stack and not sweep'; done

# The oldest versions that pyproject.toml allows. Most tests compare with references that came
# later, so they get a second environment, with the oldest versions that those references allow.
OLDEST := target/old/minimum
INSTALL_OLDEST := $(UV) pip install --python $(OLDEST) --resolution lowest-direct --requirements pyproject.toml
INSTALL_TOOLS := $(UV) pip install --python $(OLDEST) --group old-stack-tools pygame dist/*.whl
EXTRAS ?= atari jax mujoco ray sb3 skrl torch torchrl
minimum: wheel $(OLD_PYTHON)
	$(UV) venv --clear --python $(OLD_PYTHON) $(OLDEST)
	$(INSTALL_OLDEST) --extra mujoco --extra sb3 "ale-py==0.8.1" "shimmy==0.2.1" "opencv-python-headless==4.7.0.72"
	$(INSTALL_TOOLS)
	$(call COPY_ROMS,$(OLDEST))
	$(OLDEST)/bin/pytest tests/old_stack -m every_stack
	$(UV) venv --clear --python $(OLD_PYTHON) $(OLDEST)
	$(INSTALL_OLDEST) $(EXTRAS:%=--extra %) --group oldest-references
	$(INSTALL_TOOLS)
	CI= $(OLDEST)/bin/pytest tests/adapters tests/contract tests/mujoco tests/native_pool \
		tests/ray_pool tests/wrappers/test_conversion.py

$(VENV)/.test-ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1" uv
	$(BIN)/uv pip install --quiet --group test
	touch $@
