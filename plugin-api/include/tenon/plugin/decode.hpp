// Exact dequantization of every encoding to f32, from <tenon/codec/decode.hpp>.
#pragma once

#include <string>

#include <tenon/codec/decode.hpp>
#include <tenon/plugin/blocks.hpp>
#include <tenon/plugin/failure.hpp>
#include <tenon/plugin/groups.hpp>
#include <tenon/plugin/lattices.hpp>

namespace tenon::plugin {

using codec::Decoder;

/// Refuses an encoding that this header does not know.
inline Decoder decoder_for(const tenon_weight_desc& desc) {
  if (Decoder decoder = codec::find_decoder(desc)) return decoder;
  if (codec::find_by_abi_name(desc.encoding) != nullptr) {
    refuse(std::string("no decoder for scales in the encoding ") + desc.scale_encoding);
  }
  refuse(std::string("no decoder for the encoding ") + desc.encoding);
}

}  // namespace tenon::plugin
