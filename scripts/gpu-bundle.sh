#!/usr/bin/env bash
# Packs tenon and its plugins with the programs that check and time a GPU, for a machine that has
# no network. It prints the archive's path. docs/gpu-kernels.md has the usage.
#
#   scripts/gpu-bundle.sh [BUILD_FOLDER]       default: builds the test preset in build, and the variants
caller=$PWD
variants=()
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# <= 1)) || usage_error "scripts/gpu-bundle.sh [BUILD_FOLDER]"
if (($# == 0)); then
  scripts/packages.sh test >&2
  PATH=$(scripts/nvcc.sh):$PATH
  build_preset test "${every_gpu[@]}" >&2
  build=$PWD/build
  mapfile -t variants < <(grep -Ev '^\s*(#|$)' tests/evidence/variants.txt)
else
  build=$(cd "$caller" && realpath --canonicalize-existing -- "$1")
fi
bundle=$build/tenon-gpu

add_programs() {
  mkdir -p "$bundle"/{bin,lib/tenon}
  cp "$build/bin/tenon" "$build/tests/bin/gpu_evidence" "$bundle/bin"
  cp --dereference "$build"/lib/libtenon.so.? "$bundle/lib"
  cp --recursive "$build"/lib/tenon/{tenon-probe,plugins} "$bundle/lib/tenon"
  # To save room, only the CPU builds that most GPU hosts would take, and the baseline, stay.
  rm --force "$bundle"/lib/tenon/plugins/*cpu-{amx,avx-vnni,avx512,avx512-zen}.{so,toml}
}

# add_variant NAME DEFINITION...: builds the CUDA plugin for Hopper, with those macros.
add_variant() {
  local name=$1 folder=$build/variants definitions settings
  definitions=$(IFS=';' && echo "${*:2}")
  mapfile -t settings < <(grep -E '^(CMAKE_BUILD_TYPE|TENON_(NVCC|WERROR)):' \
    "$build/CMakeCache.txt")
  announce "Building the variant $name"
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING "${settings[@]/#/-D}" \
    -DTENON_CUDA_ARCHITECTURES=90 -DTENON_CUDA_DEFINITIONS="$definitions"
  cmake --build "$folder" --target tenon-cuda --parallel "$(job_count)"
  install -D "$folder/lib/tenon/plugins/libtenon-cuda.so" "$bundle/variants/$name.so"
} >&2

# The C and C++ runtimes stay the target's own, since its driver is built for them.
add_libraries() {
  local runtimes='^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+|tenon)\\.so'
  ldd "$bundle"/bin/* "$bundle"/lib/tenon/{tenon-probe,plugins/*.so} |
    awk -v runtimes="$runtimes" '$2 == "=>" && $1 !~ runtimes { print $3 }' | sort -u |
    xargs cp --dereference --target-directory="$bundle/lib"
}

add_scripts() {
  mkdir "$bundle/python"
  (cd tests && cp --parents --target-directory="$bundle/python" evidence/{,stages/}*.py \
    benchmarks/{__init__,machine,serving,shaped_gguf,shapes}.py \
    support/{parity,server,tiny_models}.py)
  touch "$bundle/python/support/__init__.py" # Else an installed package of that name would win.
  cp tests/evidence/run.sh LICENSE abi/NOTICE "$bundle"
  cp tests/evidence/mma_vectors.cu tests/emulators/gpu/mma_model.hpp plugins/cuda/{dialect,ptx,tuning}.hpp "$bundle"
  python3 tests/evidence/origin.py stamp "$build" >"$bundle/origin.json"
}

# They are most of the bundle and much alike. run.sh unpacks them.
pack_cuda_plugins() {
  XZ_OPT=--lzma2=preset=1,dict=32MiB tar --create --xz --remove-files --file="$bundle/cuda.tar.xz" \
    --directory="$bundle" lib/tenon/plugins/libtenon-cuda.so ${variants[0]:+variants}
}

rm -rf "$bundle"
add_programs
for variant in "${variants[@]}"; do
  read -ra words <<<"$variant"
  add_variant "${words[@]}"
done
find "$bundle" -type f ! -name '*.toml' -exec strip --strip-unneeded {} +
add_libraries
add_scripts
if [[ -e $bundle/lib/tenon/plugins/libtenon-cuda.so ]]; then pack_cuda_plugins; fi

bytes=$(du --summarize --bytes "$bundle" | cut -f1)
announce "The bundle has $bytes bytes"
((bytes < 50000000)) || { echo "That is over its limit of 50 MB." >&2 && exit 1; }
tar --create --gzip --file="$bundle.tar.gz" --directory="$build" tenon-gpu
echo "$bundle.tar.gz"
