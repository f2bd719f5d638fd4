#!/usr/bin/env bash
# Runs steps.py with the plugin. Takes a Python that runs under qemu, and then games if not all.
set -euo pipefail
here=$(dirname "$0") work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# qemu 9 dropped version 1 of the plugin interface, though not the calls that are used here.
interface=$(qemu-aarch64 --version | awk 'NR == 1 { print (int($3) < 9 ? 1 : 2) }')
gcc -O2 -shared -fPIC -DINTERFACE="$interface" -o "$work/plugin.so" "$here/plugin.c"
truncate --size 8 "$work/count"
QEMU_PLUGIN=$work/plugin.so INSTRUCTION_COUNT=$work/count "$1" "$here/steps.py" "${@:2}"
