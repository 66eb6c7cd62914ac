#pragma once

#include <cstdint>
#include <string>

#include "core/support/token.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// A Llama with seeded random weights. Its tokens below 256 are the bytes, and plain text gets BOS.
struct TinyModel {
  static constexpr TokenId bos = 256;        ///< <s>
  static constexpr TokenId eos = 257;        ///< </s>
  static constexpr TokenId user = 258;       ///< <|user|>
  static constexpr TokenId assistant = 259;  ///< <|assistant|>
  static constexpr uint32_t vocabulary = 288;
  static constexpr uint32_t hidden = 64;

  uint32_t layers = 2;
  uint32_t context = 256;

  /// Different bytes, which are the likeliest reply: the first follows <|assistant|>, and each of
  /// the others the one before it.
  std::string script;
  bool repeats_script = false;  ///< The first follows the last too. Otherwise the end token does.

  bool has_tokenizer = true;
  std::string chat_template =  ///< Empty for none.
      "{{ bos_token }}{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
      "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}";
  std::string generation_config;  ///< JSON. Empty for none.
};

/// A temporary Hugging Face folder that holds such a model.
class TinyModelFolder : public TemporaryFolder {
 public:
  explicit TinyModelFolder(const TinyModel& model = {});
};

}  // namespace tenon::testing
