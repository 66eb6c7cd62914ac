// GGUF's lattice blocks (IQ1 to IQ3), for a plugin to repack, from <tenon/codec/lattices.hpp>.
#pragma once

#include <tenon/codec/lattices.hpp>
#include <tenon/plugin/block_fields.hpp>

namespace tenon::plugin {

using codec::BlockIQ1_M;
using codec::BlockIQ1_S;
using codec::BlockIQ2_S;
using codec::BlockIQ2_XS;
using codec::BlockIQ2_XXS;
using codec::BlockIQ3_S;
using codec::BlockIQ3_XXS;
using codec::Iq1Fields;
using codec::LatticeFields;

}  // namespace tenon::plugin
