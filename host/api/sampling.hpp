#pragma once

#include <tenon/tenon.h>

#include "core/sampling/sampler.hpp"

namespace tenon::library {

SamplingOptions read_sampling(const tenon_sampling& given);

}  // namespace tenon::library
