// Conversions of f16, bf16 and FP8 (E4M3), from <tenon/codec/half.hpp>.
#pragma once

#include <tenon/codec/half.hpp>

namespace tenon::plugin {

using codec::bf16_to_f32;
using codec::e4m3_magnitudes;
using codec::e4m3_to_f32;
using codec::f16_to_f32;
using codec::f32_to_f16;

}  // namespace tenon::plugin
