#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/text/grammar/parser.hpp"
#include "core/text/reply/reply_format.hpp"
#include "core/text/tokenizer/text_stream.hpp"

namespace tenon {

/// The next piece of a reply. Its text is valid UTF-8, and not empty.
struct ReplyPart {
  enum class Kind : uint8_t {
    text,
    reasoning,
    call,       ///< The text is a tool's whole name.
    arguments,  ///< Of the latest call. Joined, they are a JSON object.
  };

  Kind kind;
  std::string text;
};

/// Tells apart a reply's reasoning, text and calls as its tokens arrive, by parsing it with its
/// format's grammar. A piece is passed on once no further token can change what it is. The white
/// space around markers is dropped.
class ReplyReader {
 public:
  /// The format must outlive it, and the reply must be held to the format's constraint. Only the
  /// reply's text goes through `text`, and so only that is searched for stop strings. A prefill's
  /// text and reasoning are not repeated, but a call that it begins is given whole.
  ReplyReader(const ReplyFormat& format, std::span<const TokenId> prompt, TextStream text);

  /// What this token makes final.
  std::vector<ReplyPart> push(TokenId token);

  /// Returns what was held back. `has_ended` says that the model ended the reply itself.
  std::vector<ReplyPart> finish(bool has_ended);

  /// After `finish`: whether the reply stops short of what its format needs, as inside a call.
  bool is_cut_short() const { return is_cut_short_; }

  const TextStream& text() const { return text_; }
  uint32_t calls() const { return calls_; }
  uint32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  /// Holds back white space until more follows it.
  struct Trimmer {
    std::string pass(std::string_view text);
    void skip(std::string_view text);  ///< For text that the caller has already.
    void start_paragraph();

    std::string held;
    bool drops_leading = false;
    bool holds_trailing = true;
    bool has_passed = false;
  };

  ReplyReader(const ReplyStart& start, const ReplyFormat& format, TextStream text);

  void parse(TokenId token);
  void read_settled();
  void begin(const grammar::Mark& mark);
  void take(std::string_view bytes);
  size_t token_at(size_t position) const;
  void count_reasoning(size_t bytes);
  std::string spelled(std::string_view bytes) const;
  void add_string(std::string_view text);
  void add(ReplyPart::Kind kind, std::string_view text);

  const ReplyFormat& format_;
  grammar::Parser parser_;
  size_t prefill_bytes_ = 0;
  size_t read_bytes_ = 0;
  size_t read_marks_ = 0;
  Label label_ = Label::syntax;
  std::string code_point_;

  TextStream text_;
  TextStream reasoning_;
  TextStream arguments_;
  Trimmer text_edges_;
  Trimmer reasoning_edges_{.drops_leading = true};
  std::vector<ReplyPart> parts_;

  std::vector<TokenId> tokens_;
  std::vector<size_t> token_ends_;  ///< In the parser's text.
  size_t counted_tokens_ = 0;       ///< Each before this one is counted if it is reasoning.
  uint32_t reasoning_tokens_ = 0;
  uint32_t calls_ = 0;
  bool is_cut_short_ = false;
};

}  // namespace tenon
