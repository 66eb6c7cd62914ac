#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace tenon {

/// A tokenizer's pattern, compiled by PCRE2. Threads may share one.
class Regex {
 public:
  struct Match {
    size_t begin = 0;
    size_t end = 0;
  };

  /// One pass over a text, which must be valid UTF-8.
  class Search {
   public:
    Search(const Regex& regex, std::string_view text);

    /// Matches may be empty, but not where the last one ended.
    std::optional<Match> next();

   private:
    std::optional<Match> find(size_t from);

    const Regex* regex_;
    std::string_view text_;
    std::optional<size_t> last_end_;
    std::unique_ptr<pcre2_real_match_data_8, void (*)(pcre2_real_match_data_8*)> data_;
    std::unique_ptr<pcre2_real_match_context_8, void (*)(pcre2_real_match_context_8*)> context_;
  };

  /// Refuses a construct that Oniguruma reads differently and that has no translation here.
  explicit Regex(const TokenizerSpec::Pattern& pattern);

 private:
  std::string source_;
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace tenon
