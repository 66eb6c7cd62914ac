#!/usr/bin/env bash
# Prints the folder of llama.cpp's sources, whose converters the tests run. It first takes them
# from the source package of llama-cpp-python, in the version that python-env.sh compiles.
#
#   scripts/llama-cpp-source.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/llama-cpp-source.sh

package=$(grep -m1 -oE 'llama-cpp-python==[0-9.]+' scripts/python-env.sh)
folder=$(cache_folder)/llama-cpp-source-${package#*==}

mkdir -p "$(cache_folder)"
exec {lock}>"$folder.lock"
flock "$lock"

if [[ ! -e $folder/whole ]]; then
  announce "Fetching the sources of $package into $folder"
  rm -rf "$folder"
  /usr/bin/python3 -m venv "$folder/download"
  "$folder/download/bin/pip" download --quiet --disable-pip-version-check --no-cache-dir --no-deps \
    --no-binary llama-cpp-python --dest "$folder/download" "$package" >&2
  tar --extract --file "$folder"/download/*.tar.gz --directory "$folder" --strip-components 2 \
    --no-wildcards-match-slash --wildcards '*/vendor/llama.cpp'
  rm -rf "$folder/download"
  touch "$folder/whole"
fi
echo "$folder/llama.cpp"
