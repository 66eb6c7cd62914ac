#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <tenon/tenon.hpp>

#include "host/server/base/api_error.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server {

struct TokenTotals {
  uint64_t prompt = 0;
  uint64_t cached = 0;
  uint64_t generated = 0;
  uint64_t preemptions = 0;
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  uint64_t encoded_images = 0;
};

/// A model that is ready for requests. Any thread may use it.
struct ServedModel {
  /// Runs a few tokens, so that a model which cannot run fails here and not in a request.
  explicit ServedModel(api::Model loaded);
  ServedModel(const ServedModel&) = delete;
  ServedModel& operator=(const ServedModel&) = delete;

  /// `earlier`, plus the work that this has done since its warm-up.
  TokenTotals totals(const TokenTotals& earlier) const;

  /// The tokens of a decision's labels. Throws a 400 if it has none.
  std::span<const api::Token> labels() const;

  /// For a model without a tokenizer: throws a 400 that blames `field`, and gives the cause.
  [[noreturn]] void reject_text(const std::string& field) const;

  api::Model model;
  tenon_model_info info;
  std::shared_ptr<const api::Tokenizer> tokenizer;  ///< Null if it takes only token ids.
  std::optional<ChatFormat> chat;
  tenon_model_stats warm_up;

 private:
  std::vector<api::Token> labels_;
  ApiError no_labels_{400, "invalid_value",
                      "this model cannot decide, since it has no chat template", "model"};
};

}  // namespace tenon::server
