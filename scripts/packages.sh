#!/usr/bin/env bash
# Installs the Debian 12 packages that a job needs. apt runs only if one of them is missing.
#
#   scripts/packages.sh [build|package|test|full]     each includes the one before; default: build
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

build=(
  ca-certificates cmake g++ make ninja-build pkgconf
  libboost1.81-dev libboost-url1.81-dev libcli11-dev libcurl4-openssl-dev libeigen3-dev
  libexif-dev libfast-float-dev libfmt-dev libhwloc-dev libjpeg62-turbo-dev libpcre2-dev libpng-dev
  libspdlog-dev libssl-dev libtomlplusplus-dev libutf8proc-dev libwebp-dev
  nlohmann-json3-dev prometheus-cpp-dev
)
package=(dpkg-dev file)
test=(
  ccache chromium chromium-driver clang-22 clang-format-22 clang-tidy-22 clang-tools-22 curl
  ffmpeg git libbenchmark-dev libboost-context1.81-dev libgmock-dev libgtest-dev
  libstdc++-12-dev-arm64-cross lld-22 llvm-22 python3 python3-venv shellcheck zsh
)
full=(
  busybox-static g++-aarch64-linux-gnu iproute2 isolinux libclang-rt-22-dev qemu-user
  syslinux-common xorriso
)

case ${*:-build} in
  build) wanted=("${build[@]}") ;;
  package) wanted=("${build[@]}" "${package[@]}") ;;
  test) wanted=("${build[@]}" "${package[@]}" "${test[@]}") ;;
  full) wanted=("${build[@]}" "${package[@]}" "${test[@]}" "${full[@]}") ;;
  *) usage_error "scripts/packages.sh [build|package|test|full]" ;;
esac

if ! command -v apt-get >/dev/null; then
  echo "There is no apt here. Going on as if you had the equivalents of: ${wanted[*]}" >&2
  exit 0
fi

mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}" | sort) \
  <(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' |
    sed -n 's/^installed //p' | sort))
if ((${#missing[@]} == 0)); then exit 0; fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null || ! sudo true; then
    echo "Packages are missing, and sudo cannot install them. As root, run:" >&2
    echo "  apt-get update && apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi

announce "Installing ${missing[*]}"
# One unreachable source fails the update, though the packages may all come from the others.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists at hand." >&2
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
