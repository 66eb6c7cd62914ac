#!/usr/bin/env bash
# Prints the folder of zig, whose clang comes with the headers of macOS and of libc++. It first
# fetches the package from PyPI.
#
#   scripts/zig.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/zig.sh

packages=$(fetch_from_pypi zig ziglang==0.17.0)
echo "$packages/ziglang"
