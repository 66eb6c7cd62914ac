# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.

set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

# Holds what is slow to make and serves every checkout. It is safe to delete.
cache_folder() {
  echo "${XDG_CACHE_HOME:-$HOME/.cache}/tenon-dev"
}

announce() {
  printf '==> [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2
}

usage_error() {
  echo "usage: $*" >&2
  exit 2
}

# fetch_from_pypi NAME PACKAGE...: prints the site-packages folder of an environment in the cache
# that has those packages, and makes it first unless it is whole.
fetch_from_pypi() {
  local folder lock
  folder=$(cache_folder)/$1-$(echo "${*:2}" | sha256sum | cut -c1-16)
  mkdir -p "$folder"
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ ! -e $folder/whole ]]; then
    announce "Fetching $1 into $folder"
    /usr/bin/python3 -m venv --clear "$folder" || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir "${@:2}" >&2 || return
    touch "$folder/whole"
  fi
  echo "$folder"/lib/python3*/site-packages
}

# Prints the limits that a container sets on the number of jobs, one a line, under cgroup v2 or v1.
container_job_limits() {
  local job_bytes=$1 group=/sys/fs/cgroup quota period file
  read -r quota period < <(cat $group/cpu.max 2>/dev/null ||
    paste $group/cpu/cpu.cfs_{quota,period}_us 2>/dev/null) || true
  if [[ $quota =~ ^[0-9]+$ ]]; then echo $(((quota + period - 1) / period)); fi
  for file in $group/memory.max $group/memory/memory.limit_in_bytes; do
    if [[ -r $file && $(<"$file") != max ]]; then echo $(($(<"$file") / job_bytes)); fi
  done
}

# One job for each core, as long as each has 1.5 GiB. CMAKE_BUILD_PARALLEL_LEVEL overrides it.
job_count() {
  local job_bytes=$((1536 << 20)) free_kib jobs
  free_kib=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
  jobs=$({
    env -u OMP_NUM_THREADS nproc
    echo $((free_kib * 1024 / job_bytes))
    container_job_limits $job_bytes
  } | sort -n | sed -n 1p)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 0 ? jobs : 1))}"
}

# The options that add the GPU architectures which the test preset leaves out.
# shellcheck disable=SC2034
every_gpu=(-DTENON_HIP_GENERIC_ARCHITECTURES=all "-DTENON_CUDA_ARCHITECTURES=80;89;90;120")

# build_preset PRESET [OPTION...]: the options go to the configure step.
build_preset() {
  announce "Building the $1 preset"
  cmake --preset "$@" --log-level=WARNING
  cmake --build --preset "$1" --parallel "$(job_count)"
}
