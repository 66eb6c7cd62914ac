#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <tenon/tenon.hpp>

#include "host/server/models/chat_format.hpp"

namespace tenon::server {

struct TokenTotals {
  uint64_t prompt = 0;
  uint64_t cached = 0;
  uint64_t generated = 0;
  uint64_t preemptions = 0;
};

/// A model that is ready for requests. Any thread may use it.
struct ServedModel {
  /// Runs a few tokens, so that a model which cannot run fails here and not in a request.
  explicit ServedModel(api::Model loaded);

  /// `earlier`, plus the work that this has done since its warm-up.
  TokenTotals totals(const TokenTotals& earlier) const;

  api::Model model;
  tenon_model_info info;
  std::shared_ptr<const api::Tokenizer> tokenizer;  ///< Null if it takes only token ids.
  std::optional<ChatFormat> chat;
  tenon_model_stats warm_up;
};

}  // namespace tenon::server
