#pragma once

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {

/// LFM's short convolution, which is gated before and after.
Mixed short_convolution(ModelBuilder& m, Operand x);

/// The settings and tensor names that LFM2 and LFM3 share.
ModelFamily lfm_base(std::string_view name, Operand (*build_graph)(ModelBuilder&));

}  // namespace tenon
