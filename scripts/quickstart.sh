#!/usr/bin/env bash
# Installs what building needs, builds Tenon, and answers a prompt with a small model.
# The answer alone goes to standard output.
#
#   scripts/quickstart.sh [PROMPT]
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

if (($# > 1)) || [[ ${1:-} == -h || ${1:-} == --help ]]; then
  usage_error "scripts/quickstart.sh ['PROMPT']"
fi
model=HuggingFaceTB/SmolLM2-135M-Instruct
prompt=${1:-Why is the sky blue?}

scripts/packages.sh build >&2
build_preset release >&2

announce "build/bin/tenon run $model \"$prompt\""
exec build/bin/tenon run $model -- "$prompt" </dev/null
