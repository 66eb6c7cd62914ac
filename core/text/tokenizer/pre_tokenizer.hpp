#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "core/text/tokenizer/regex.hpp"
#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// Splits text into words, across which no merge reaches.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  explicit PreTokenizer(std::span<const TokenizerSpec::SplitStep> steps);

  /// Gives `sink` each word in order, none of them empty. `first` says that `text` starts the
  /// input.
  void split(std::string_view text, bool first, const WordSink& sink) const {
    run_from(0, text, first, sink);
  }

 private:
  struct Split {
    Regex pattern;
    TokenizerSpec::Split::Behavior behavior;
    bool invert;
  };

  void run_from(size_t step, std::string_view text, bool first, const WordSink& sink) const;

  std::vector<std::variant<Split, TokenizerSpec::MarkSpaces>> steps_;
};

}  // namespace tenon
