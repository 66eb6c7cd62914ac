#include "core/text/tokenizer/regex.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <utility>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"

namespace tenon {
namespace {

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// Rewrites a pattern from the Ruby syntax of Oniguruma, in which tokenizers are written.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\') {
        escape();
      } else if (in_class_) {
        class_member();
      } else {
        element();
      }
    }
    return out_;
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_through(char last) {
    return take(std::min(rest_.find(last), rest_.size()) + 1);
  }

  [[noreturn]] void refuse(std::string_view construct) const {
    fail(ErrorKind::unsupported, "the tokenizer's pattern '{}' uses '{}', which is not supported",
         pattern_, construct);
  }

  void escape() {
    const std::string_view name = take(2);
    if (name == "\\s" || name == "\\S") {
      // PCRE2's own \s also takes U+180E, which Unicode stopped counting as a space.
      out_ += name == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else if (name == "\\u") {
      out_ += fmt::format("\\x{{{}}}", take(4));
    } else if (name == "\\v") {
      out_ += "\\x0B";
    } else if ((name == "\\p" || name == "\\P") && rest_.starts_with('{')) {
      out_ += name;
      property(take_through('}'));
    } else if (name == "\\x" && rest_.starts_with('{')) {
      out_ += name;
      out_ += take_through('}');
    } else if (name.find_first_of("bBCEhHpPQVwW") != std::string_view::npos) {
      refuse(name);
    } else {
      out_ += name;
    }
  }

  /// To PCRE2, a bare script name includes the characters that the script only shares.
  void property(std::string_view braced) {
    const std::string as_script = fmt::format("{{sc:{}", braced.substr(1));
    const std::string probe = "\\p" + as_script;
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(probe.data()), probe.size(),
                                     PCRE2_UTF, &error, &offset, nullptr);
    out_ += code != nullptr ? as_script : braced;
    pcre2_code_free(code);
  }

  void class_member() {
    if (rest_.starts_with("&&")) return intersection();
    if (rest_[0] == '[') refuse("[ inside a class");
    in_class_ = rest_[0] != ']';
    out_ += take(1);
    if (in_class_ || !std::exchange(in_intersection_, false)) return;
    if (take(1) != "]") refuse("&&");
    out_ += ')';
  }

  /// `[A&&[B]]` becomes `(?:(?=[A])[B])`.
  void intersection() {
    if (in_intersection_ || !rest_.starts_with("&&[") || out_[class_start_ + 1] == '^')
      refuse("&&");
    take(2);
    out_.insert(class_start_, "(?:(?=");
    out_ += "])";
    in_intersection_ = true;
    element();
  }

  void element() {
    if (rest_[0] == '[') {
      in_class_ = true;
      class_start_ = out_.size();
      out_ += take(rest_.starts_with("[^") ? 2 : 1);
      if (rest_.starts_with(']')) out_ += take(1);
      return;
    }
    if (rest_.starts_with("(?m")) refuse("(?m");
    if (rest_.starts_with("{,")) refuse("{,");
    if (rest_.starts_with("}+")) refuse("}+");  // A repeat of a repeat, and not possessive.
    out_ += take(1);
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string out_;
  size_t class_start_ = 0;  ///< In `out_`.
  bool in_class_ = false;
  bool in_intersection_ = false;
};

}  // namespace

Regex::Regex(const TokenizerSpec::Pattern& pattern)
    : source_(pattern.text), code_(nullptr, pcre2_code_free) {
  const std::string text = pattern.is_regex ? Translator(source_).run() : source_;
  const uint32_t options = pattern.is_regex ? PCRE2_UCP | PCRE2_MULTILINE : PCRE2_LITERAL;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                            PCRE2_UTF | options, &error, &offset, nullptr));
  if (!code_) {
    fail(ErrorKind::invalid_file, "the tokenizer's pattern '{}' does not compile: {}", source_,
         error_text(error));
  }
  // Where the system forbids executable memory this fails, and matching falls to the interpreter.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

Regex::Search::Search(const Regex& regex, std::string_view text)
    : regex_(&regex),
      text_(text),
      data_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
      context_(pcre2_match_context_create(nullptr), pcre2_match_context_free) {
  if (!data_ || !context_) throw std::bad_alloc();
  // Room to back out of the longest run a few times, and none for a pattern that explodes.
  const size_t steps = 10'000'000 + 16 * text.size();
  pcre2_set_match_limit(context_.get(),
                        std::min<size_t>(steps, std::numeric_limits<uint32_t>::max()));
}

std::optional<Regex::Match> Regex::Search::next() {
  std::optional<Match> match = find(last_end_.value_or(0));
  if (match && match->end == last_end_) {
    if (match->end == text_.size()) return std::nullopt;
    match = find(match->end + utf8::character_size(text_[match->end]));
  }
  if (match) last_end_ = match->end;
  return match;
}

std::optional<Regex::Match> Regex::Search::find(size_t from) {
  const auto match = [&](uint32_t options) {
    // Checking the UTF-8 on each call would make a pass quadratic.
    return pcre2_match(regex_->code_.get(), reinterpret_cast<PCRE2_SPTR>(text_.data()),
                       text_.size(), from, PCRE2_NO_UTF_CHECK | options, data_.get(),
                       context_.get());
  };
  int status = match(0);
  // A repeated group can fill the compiled code's small stack. The interpreter uses the heap.
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) {
    fail(ErrorKind::invalid_argument, "the tokenizer's pattern '{}' failed on this text: {}",
         regex_->source_, error_text(status));
  }
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data_.get());
  return Match{offsets[0], offsets[1]};
}

}  // namespace tenon
