#!/usr/bin/env bash
# Builds for Windows without Microsoft's SDK, and runs the tests under wine. Arguments go to pytest.
set -euo pipefail
TARGET=x86_64-pc-windows-msvc
. "$(dirname "$0")/common.sh"
ROOT=$WORK/root
SITE=$ROOT/Lib/site-packages
LIBS=$WORK/libs
LINK="rust-lld -flavor link /nologo /machine:x64"

python_for_windows() {
  rm -rf "$ROOT"
  CONDA_OVERRIDE_WIN=10 micromamba create -qy -p "$ROOT" -c conda-forge --platform win-64 --no-pyc \
    python=3.11
  rm -rf "$ROOT/lib" # Windows would take it for Lib.
  python -m compileall -qq "$ROOT/Lib" || true # Some files are samples of bad syntax.
  # numpy needs Microsoft's C library in place of wine's. A crash must not open a debugger, and a
  # test of the memory guard must not fill this machine if it fails. Under wine, Python does not
  # start if its output is a file. A heap at a random address could lie where wine needs its own.
  cat >"$WORK/wine" <<SCRIPT
#!/bin/bash
set -o pipefail
export WINEPREFIX=$WORK/prefix WINEDEBUG=-all WINEPATH="Z:$ROOT;Z:$ROOT/Library/bin"
export WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d"
prlimit --data=$((4 << 30)) setarch --addr-no-randomize wine "\$@" 2>&1 | cat
SCRIPT
  printf '#!/bin/sh\nexec %s "$@"\n' "$WORK/wine $ROOT/python.exe" >"$WORK/python"
  chmod +x "$WORK"/{wine,python}
}

# Takes the name of the library to make, a DLL's name, and that DLL's functions on standard input.
import_library() {
  { echo "LIBRARY $2 EXPORTS" && cat; } >"$LIBS/$1.def"
  $LINK /def:"$LIBS/$1.def" /out:"$LIBS/$1.lib"
}

# What Rust expects of the SDK.
libraries() {
  rm -rf "$LIBS" && mkdir "$LIBS"
  for name in advapi32 bcrypt dbghelp kernel32 ntdll userenv ws2_32; do
    cp /usr/x86_64-w64-mingw32/lib/lib$name.a "$LIBS/$name.lib"
  done
  for name in ucrtbase vcruntime140; do
    llvm-readobj --coff-exports "$ROOT/$name.dll" | awk '$1 == "Name:" { print $2 }' |
      import_library $name $name.dll
  done
  echo __chkstk | import_library stack kernel32.dll
  for name in module program random; do
    clang --target=$TARGET -O1 -c platforms/windows/$name.c -o "$LIBS/$name.obj"
  done
  llvm-ar rc "$LIBS/msvcrt.lib" "$LIBS"/{module,program}.obj
  llvm-ar rc "$LIBS/legacy_stdio_definitions.lib"
  $LINK /dll /noentry "$LIBS"/{random.obj,advapi32.lib} /out:"$ROOT/bcryptprimitives.dll"
}

debian_packages clang mingw-w64-x86-64-dev wine wine64
toolchain
once python_for_windows
libraries
python_packages "$SITE" x86_64-pc-windows-msvc

export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER=rust-lld
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER=$WORK/wine
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS="-Lnative=$LIBS -Clink-arg=vcruntime140.lib \
-Clink-arg=ucrtbase.lib -Clink-arg=stack.lib"
export CC_x86_64_pc_windows_msvc=clang AR_x86_64_pc_windows_msvc=llvm-ar
export CFLAGS_x86_64_pc_windows_msvc="--target=x86_64-w64-mingw32 -D_UCRT"
build_package "$SITE" paceline_bindings.dll _core.pyd
export UNDER_WINE=1
if [[ $# != 0 ]]; then pytest "$@"; else beside_python_tests rust_tests; fi
