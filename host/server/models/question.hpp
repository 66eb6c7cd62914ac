// A decision asks a model to pick a label, and reads the answer off one row of logits.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

#include "host/server/models/chat_format.hpp"
#include "loaders/config/server_settings.hpp"

namespace tenon::server {

struct Question {
  static constexpr std::string_view labels = "ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";
  static constexpr size_t max_tokens = 8192;
  static constexpr size_t max_images = 4;

  /// The images and the state come first, so that a request's prompts share its cache.
  Chat chat(const DecisionSettings& settings) const;

  double temperature(const DecisionSettings& settings) const {
    return images.empty() ? settings.temperature
                          : settings.mm_temperature.value_or(settings.temperature);
  }

  std::vector<std::shared_ptr<MediaFile>> images;
  std::shared_ptr<const std::string> state;
  std::string instructions;
  std::vector<std::string> candidates;  ///< A line each.
};

/// Without white space at its ends, as Python knows it. If `is_one_line`, each run of it inside
/// becomes one space.
std::string tidied(std::string_view text, bool is_one_line);

/// One for each label. Throws a 400 unless they are distinct single tokens.
std::vector<api::Token> label_tokens(const api::Tokenizer& tokenizer, uint32_t vocabulary);

/// `settings`, with whatever a decision_config.json in the adapter's folder sets. Nothing if it has
/// no such file.
std::optional<DecisionSettings> read_decision_config(const std::filesystem::path& adapter,
                                                     DecisionSettings settings);

}  // namespace tenon::server
