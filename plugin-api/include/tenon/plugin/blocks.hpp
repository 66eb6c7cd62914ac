// GGUF's blocks with a code for each weight, for a plugin to repack, from <tenon/codec/blocks.hpp>.
#pragma once

#include <tenon/codec/blocks.hpp>
#include <tenon/plugin/block_fields.hpp>

namespace tenon::plugin {

using codec::BlockIQ4_NL;
using codec::BlockIQ4_XS;
using codec::BlockMXFP4;
using codec::BlockNVFP4;
using codec::BlockQ2_K;
using codec::BlockQ3_K;
using codec::BlockQ4_0;
using codec::BlockQ4_1;
using codec::BlockQ4_K;
using codec::BlockQ5_0;
using codec::BlockQ5_1;
using codec::BlockQ5_K;
using codec::BlockQ6_K;
using codec::BlockQ8_0;
using codec::CodebookFields;

}  // namespace tenon::plugin
