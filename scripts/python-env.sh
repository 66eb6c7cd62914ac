#!/usr/bin/env bash
# Prints the folder of the tests' Python environment, and makes it first unless it is whole.
#
#   scripts/python-env.sh [--full]
#
# --full adds real client programs, and llama.cpp, which takes minutes to compile.
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

[[ $* == "" || $* == --full ]] || usage_error "scripts/python-env.sh [--full]"

# Debian's own, whatever a version manager has put on PATH: the pins are for this one.
python=/usr/bin/python3
llama_cpp='llama-cpp-python==0.3.38'

key=$({ $python -c 'import sys; print(sys.version_info[:2])'; cat tests/requirements*.txt; } |
  sha256sum | cut -c1-16)
environment=$(cache_folder)/python-$key

# Most of torch is never imported, so compiling it all to bytecode would be wasted.
pip_install() {
  "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir \
    --requirement tests/requirements.txt "$@" >&2
}

# install_apart FOLDER PINS: exactly those packages, where only the tests that ask for them look.
install_apart() {
  "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir \
    --no-deps --no-build-isolation --target "$environment/$1" --requirement "$2" >&2
}

mkdir -p "$(cache_folder)"
exec {lock}>"$environment.lock"
flock "$lock"

# Each stamp is written last, so a run that was cut short is done again.
if [[ ! -e $environment/whole ]]; then
  announce "Making the Python environment in $environment (6 GB, once)"
  $python -m venv --clear "$environment"
  pip_install
  install_apart packers tests/requirements-packers.txt
  touch "$environment/whole"
fi
if [[ $* == --full ]] && ! cmp --silent tests/clients-requirements.txt "$environment/clients/pins"; then
  announce "Installing the client programs (1 GB)"
  rm -rf "$environment/clients"
  install_apart clients tests/clients-requirements.txt
  cp tests/clients-requirements.txt "$environment/clients/pins"
fi
if [[ $* == --full && ! -e $environment/$llama_cpp ]]; then
  announce "Compiling $llama_cpp"
  jobs=$(job_count)
  CMAKE_ARGS=-DLLAVA_BUILD=OFF CMAKE_BUILD_PARALLEL_LEVEL=$jobs pip_install "$llama_cpp"
  touch "$environment/$llama_cpp"
fi
echo "$environment"
