#!/usr/bin/env bash
# Builds for Linux on AArch64, and runs the tests under qemu. Arguments go to pytest.
set -euo pipefail
TARGET=aarch64-unknown-linux-gnu
. "$(dirname "$0")/common.sh"
ROOT=$WORK/root
SITE=$ROOT/usr/lib/python3/dist-packages
QEMU="qemu-aarch64 -cpu neoverse-n1 -L $ROOT"

# Debian's Python for arm64, unpacked and not installed.
python_for_arm() {
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::Cache="$WORK/apt" -o Dir::State::Lists="$WORK/apt/lists" -o Dir::State::Status=/dev/null)
  mkdir -p "$WORK"/apt/{lists,archives}/partial
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$WORK"/apt/archives/*.deb; do dpkg --extract "$package" "$ROOT"; done
  python -m compileall -qq "$ROOT/usr/lib/python3.11"
  # This script becomes sys.executable, so that the processes that Python starts are emulated too.
  cat >"$ROOT/usr/bin/python" <<SCRIPT
#!/bin/sh
unset OPENBLAS_CORETYPE
exec $QEMU -0 $ROOT/usr/bin/python $ROOT/usr/bin/python3.11 "\$@"
SCRIPT
  chmod +x "$ROOT/usr/bin/python"
  ln -sf "$ROOT/usr/bin/python" "$WORK/python"
}

native_tests() {
  rust_tests
  platforms/instructions/count.sh "$WORK/python"
}

debian_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
toolchain
once python_for_arm
python_packages "$SITE" aarch64-manylinux_2_28

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$QEMU
CRATES+=(--config profile.release.package.paceline-atari.opt-level=3) # Its instructions are counted.
build_package "$SITE" libpaceline_bindings.so _core.abi3.so
export UNDER_QEMU=1
if [[ $# != 0 ]]; then
  pytest "$@"
else
  # Each Python that these start takes qemu ten seconds, and they test nothing of the processor.
  beside_python_tests native_tests --deselect=tests/python_envs/test_{scripts,workers}.py
fi
