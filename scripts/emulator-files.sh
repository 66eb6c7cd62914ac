#!/usr/bin/env bash
# Prints the folder of what the emulated machines need, and fetches it first unless it is whole:
# `bochs` with its libraries, `vmlinuz` for it, and in `arm64` the libraries of the core for AArch64.
# They are Debian's, but only unpacked, since installing them would change this system's kernel,
# C library and architectures.
#
#   scripts/emulator-files.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/emulator-files.sh

arm_packages=(libfmt-dev libfmt9 libhwloc-dev libhwloc15 libssl-dev libssl3 libudev1)
folder=$(cache_folder)/emulators-$(sha256sum <scripts/emulator-files.sh | cut -c1-16)

# Debian 12's Bochs rounds ties to F16 away from zero, and misreads the address of an EVEX vpinsrb.
unpack_bochs() {
  mkdir -p apt/trixie/lists/partial apt/trixie/archives/partial
  # shellcheck disable=SC2016  # apt expands it.
  apt-get indextargets --no-release-info --format 'deb $(REPO_URI) trixie main' \
    'Release: bookworm' | sort -u >apt/trixie/sources.list
  local trixie=(-qq -o "Dir::State::Lists=$folder/apt/trixie/lists"
    -o "Dir::Cache=$folder/apt/trixie" -o "Dir::Etc::SourceList=$folder/apt/trixie/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o Dir::State::status=/dev/null)
  apt-get "${trixie[@]}" update
  apt-get "${trixie[@]}" install --download-only --no-install-recommends \
    bochs bochs-term bochsbios vgabios
  for package in apt/trixie/archives/*.deb; do dpkg-deb --extract "$package" bochs; done
}

mkdir -p "$folder"
exec {lock}>"$folder.lock"
flock "$lock"

if [[ ! -e $folder/whole ]]; then
  announce "Fetching the emulators' files into $folder"
  cd "$folder"
  rm -rf apt
  mkdir -p apt/lists/partial
  own_lists=(-o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt"
    -o APT::Architectures::=amd64 -o APT::Architectures::=arm64)
  apt-get "${own_lists[@]}" -qq update >&2 || echo "Trying the package lists that came." >&2
  kernel=$(apt-cache "${own_lists[@]}" depends linux-image-cloud-amd64 |
    awk '$1 == "Depends:" { print $2 }')
  (cd apt && apt-get "${own_lists[@]}" -qq download "$kernel" "${arm_packages[@]/%/:arm64}" >&2)
  dpkg-deb --fsys-tarfile apt/linux-image-*.deb | tar -xO --wildcards '*/vmlinuz-*' >vmlinuz
  for package in apt/*_arm64.deb; do dpkg-deb --extract "$package" arm64; done
  unpack_bochs >&2
  rm -r apt
  touch whole
fi
echo "$folder"
