#!/usr/bin/env bash
# Builds Tenon, and leaves the tarball and the .deb packages in build/packages.
#
#   scripts/package.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/package.sh

scripts/packages.sh package >&2
build_preset release >&2

announce "Packing"
rm -rf build/packages
cpack --config build/CPackConfig.cmake -B "$PWD/build/packages" >&2
rm -r build/packages/_CPack_Packages
printf '%s\n' "$PWD"/build/packages/*
