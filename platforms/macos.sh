#!/usr/bin/env bash
# Type-checks and lints the Rust code for Apple silicon. Linking would need Apple's SDK.
set -euo pipefail
TARGET=aarch64-apple-darwin
. "$(dirname "$0")/common.sh"

debian_packages clang
toolchain
export CC_aarch64_apple_darwin=clang AR_aarch64_apple_darwin=llvm-ar
export CFLAGS_aarch64_apple_darwin=-I$PWD/platforms/macos
cargo clippy --release --locked --target $TARGET --workspace --all-targets -- -D warnings
