#pragma once

#include <string>

#include "core/models/shuffle.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {

NamingScheme hf_encoder_naming(const ModelConfig& encoder);
NamingScheme gguf_encoder_naming(const ModelConfig& encoder);

/// How a tensor of a Hugging Face folder, or of a PEFT adapter, comes into GGUF's layout.
struct EncoderRole {
  /// Both are without their ending.
  EncoderRole(const std::string& hf_role, const ModelConfig& encoder);

  std::string role;
  Shuffles shuffles;
};

}  // namespace tenon
