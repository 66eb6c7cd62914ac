#!/usr/bin/env bash
# Packs the GPU plugins with a program that tests and times them, for a machine that has a GPU but
# no compiler or network. It prints the archive's path. docs/development.md has the usage.
#
#   scripts/gpu-bundle.sh [BUILD_FOLDER]       default: builds the test preset in build
caller=$PWD
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# <= 1)) || usage_error "scripts/gpu-bundle.sh [BUILD_FOLDER]"
if (($# == 0)); then
  scripts/packages.sh test >&2
  PATH=$(scripts/nvcc.sh):$PATH
  build_preset test -DTENON_HIP_GENERIC_ARCHITECTURES=all >&2
  build=$PWD/build
else
  build=$(cd "$caller" && realpath --canonicalize-existing -- "$1")
fi

bundle=$build/tenon-gpu
rm -rf "$bundle"
mkdir -p "$bundle"/{lib,plugins}
cp tests/evidence/run.sh LICENSE abi/NOTICE "$build/tests/bin/gpu_evidence" "$bundle"
for plugin in reference cuda hip; do
  library=$build/lib/tenon/plugins/libtenon-$plugin.so
  if [[ -e $library ]]; then cp "$library" "$bundle/plugins"; else echo "$plugin is not built." >&2; fi
done
git describe --always --dirty --abbrev=40 --exclude='*' >"$bundle/commit" || echo unknown >"$bundle/commit"

# The C and C++ runtimes stay the target's own, since its driver is built for them.
ldd "$bundle/gpu_evidence" "$bundle"/plugins/* |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u |
  xargs cp --dereference --target-directory="$bundle/lib"

tar --create --gzip --file="$bundle.tar.gz" --directory="$build" tenon-gpu
echo "$bundle.tar.gz"
