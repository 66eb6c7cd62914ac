#!/usr/bin/env bash
# Prints the folder of what the emulated machines need, and fetches it first unless it is whole:
# `bochs` with its libraries, `vmlinuz` for it, and in `arm64` a sysroot with the host's libraries.
# They are Debian's, but only unpacked, since installing them would change this system's kernel,
# C library and architectures.
#
#   scripts/emulator-files.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/emulator-files.sh

arm_packages=(
  libboost1.81-dev libboost-url1.81-dev libcli11-dev libcurl4-openssl-dev libeigen3-dev
  libexif-dev libfast-float-dev libfmt-dev libhwloc-dev libjpeg62-turbo-dev libpcre2-dev libpng-dev
  libspdlog-dev libssl-dev libtomlplusplus-dev libutf8proc-dev libwebp-dev
  nlohmann-json3-dev prometheus-cpp-dev
)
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

unpack_sysroot() {
  mkdir -p apt/arm64/lists/partial apt/arm64/archives/partial
  local arm64=(-qq -o "Dir::State::Lists=$folder/apt/arm64/lists" -o "Dir::Cache=$folder/apt/arm64"
    -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null)
  apt-get "${arm64[@]}" update || echo "Trying the package lists that came."
  apt-get "${arm64[@]}" install --download-only --no-install-recommends "${arm_packages[@]}"
  for package in apt/arm64/archives/*.deb; do dpkg-deb --extract "$package" arm64; done
  # Absolute links would lead into this system.
  find arm64 -lname '/*' -printf '%p %l\n' | while read -r link target; do
    ln --symbolic --relative --force --no-dereference "arm64$target" "$link"
  done
}

mkdir -p "$folder"
exec {lock}>"$folder.lock"
flock "$lock"

if [[ ! -e $folder/whole ]]; then
  announce "Fetching the emulators' files into $folder"
  cd "$folder"
  rm -rf apt arm64
  mkdir -p apt/lists/partial
  own_lists=(-o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt")
  apt-get "${own_lists[@]}" -qq update >&2 || echo "Trying the package lists that came." >&2
  kernel=$(apt-cache "${own_lists[@]}" depends linux-image-cloud-amd64 |
    awk '$1 == "Depends:" { print $2 }')
  (cd apt && apt-get "${own_lists[@]}" -qq download "$kernel" >&2)
  dpkg-deb --fsys-tarfile apt/linux-image-*.deb | tar -xO --wildcards '*/vmlinuz-*' >vmlinuz
  unpack_sysroot >&2
  unpack_bochs >&2
  rm -r apt
  touch whole
fi
echo "$folder"
