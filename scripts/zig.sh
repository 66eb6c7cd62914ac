#!/usr/bin/env bash
# Prints the folder of zig, whose clang comes with the headers of macOS and of libc++. It first
# fetches the package from PyPI.
#
#   scripts/zig.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/zig.sh

version=0.17.0
folder=$(cache_folder)/zig-$version

mkdir -p "$folder"
exec {lock}>"$folder.lock"
flock "$lock"

if [[ ! -e $folder/whole ]]; then
  announce "Fetching zig into $folder"
  /usr/bin/python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir "ziglang==$version" >&2
  touch "$folder/whole"
fi
echo "$folder"/lib/python3*/site-packages/ziglang
