# Sourced by the scripts beside it, which set TARGET first. All but Debian's packages go to target/.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS=$PWD/target/platforms/tools
WORK=$PWD/target/platforms/$TARGET
LLVM=$TOOLS/lib/rustlib/x86_64-unknown-linux-gnu/bin
mkdir -p "$WORK"

unset PYTHONPATH PYTHONDONTWRITEBYTECODE VIRTUAL_ENV PYO3_PYTHON
export PATH=$TOOLS/bin:$LLVM:$PATH PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1
export CARGO_TARGET_DIR=$WORK/cargo CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=gcc
# Full optimisation would take longer to compile than it saves.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_LTO=off

debian_packages() {
  dpkg --status "$@" &>/dev/null && return
  local sudo=$([[ $EUID == 0 ]] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -qq --no-install-recommends "$@"
}

# Runs a function unless it has succeeded before, and has not been edited since.
once() {
  declare -f "$1" | cmp -s - "$WORK/$1.done" && return
  "$1"
  declare -f "$1" >"$WORK/$1.done"
}

toolchain() {
  [[ -d $TOOLS ]] || micromamba create -qy -p "$TOOLS" -c conda-forge python=3.11 uv rust=1.94 \
    rust-std-{aarch64-unknown-linux-gnu,x86_64-pc-windows-msvc,aarch64-apple-darwin}
}

# Takes the target's site-packages, and uv's name for the platform.
python_packages() {
  local install=(uv pip install --quiet --python "$TOOLS/bin/python" --target "$1"
    --python-platform "$2" --only-binary :all: --compile-bytecode)
  "${install[@]}" --requirements pyproject.toml --group platforms
  "${install[@]}" --no-deps stable-baselines3 # Only its wrappers' files are read, without torch.
}

# The tests of the crates that are left out link to Python.
CRATES=(--release --locked --target "$TARGET" --workspace --exclude=paceline-python{,-envs})

# Takes the target's site-packages, the name of the built library and its name as a module.
build_package() {
  cargo build "${CRATES[@]}" --lib --tests
  rm -rf "$1/paceline"
  cp -a python/paceline "$1"
  cp "$CARGO_TARGET_DIR/$TARGET/release/$2" "$1/paceline/$3"
  python -m compileall -q "$1/paceline"
}

pytest() {
  "$WORK/python" -m pytest -p no:cacheprovider -p platforms.emulation "$@"
}

rust_tests() {
  cargo test "${CRATES[@]}" --tests --quiet
}

# Runs a function on one core, and a sample of tests.txt on another. Further arguments go to pytest.
beside_python_tests() {
  local status=0
  "$1" &
  ONE_IN=${ONE_IN:-7} pytest @platforms/tests.txt "${@:2}" || status=$?
  wait $!
  return $status
}
