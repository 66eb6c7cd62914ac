// The common form of a quantized block, from <tenon/codec/block_fields.hpp>.
#pragma once

#include <tenon/codec/block_fields.hpp>
#include <tenon/plugin/half.hpp>

namespace tenon::plugin {

using codec::BlockFields;
using codec::decode_block;
using codec::read_number;
using codec::spread_nibbles;

}  // namespace tenon::plugin
