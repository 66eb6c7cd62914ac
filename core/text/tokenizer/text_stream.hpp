#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokenizer/tokenizer.hpp"

namespace tenon {

/// Turns a reply's tokens into text as they arrive. Each part that it returns is valid UTF-8, with
/// U+FFFD for invalid bytes, and the parts joined are the whole reply. Control tokens print
/// nothing. It allocates only while its buffers grow to the longest token and stop string.
class TextStream {
 public:
  /// The reply ends before the first stop string to be completed; empty ones are ignored.
  /// `starts_text` drops the space that SentencePiece puts before a text: pass false where the
  /// reply continues one. The tokenizer must outlive the stream.
  TextStream(const Tokenizer& tokenizer, std::vector<std::string> stop_strings, bool starts_text);

  /// Before any text: as if it had been made with `starts_text`.
  void start_text() { drop_space_ = tokenizer_->drops_leading_space(); }

  /// The text that `id` makes final. Part of a character, or what may be the start of a stop
  /// string, is held back. The view lasts until the next call.
  std::string_view push(TokenId id);

  /// The same, for bytes that need not be a token's.
  std::string_view append(std::string_view bytes);

  /// Ends the reply, and returns what was held back.
  std::string_view finish();

  /// Whether a stop string was met. Nothing is returned after that.
  bool stopped() const { return stopped_; }
  size_t stop_index() const { return stop_index_; }  ///< Which, not counting empty ones.

 private:
  /// Follows one stop string through the reply, in constant amortized time a byte.
  class StopMatcher {
   public:
    explicit StopMatcher(std::string text);

    /// Returns how much of the stop string the reply ends with, now that it ends with `byte`.
    size_t advance(char byte);
    size_t size() const { return text_.size(); }

   private:
    std::string text_;
    std::vector<size_t> borders_;  ///< For each prefix, its longest proper suffix that is a prefix.
    size_t matched_ = 0;
  };

  std::string_view release(bool at_end);
  void find_stop(size_t from);

  const Tokenizer* tokenizer_;
  std::vector<StopMatcher> stops_;
  std::string bytes_;    ///< The start of a character whose end has not arrived.
  std::string text_;     ///< What the last call returned, then what it held back.
  size_t returned_ = 0;  ///< The length of the first of those,
  size_t held_ = 0;      ///< and of the second.
  size_t stop_index_ = 0;
  bool drop_space_;
  bool stopped_ = false;
  bool ended_ = false;  ///< By a stop string or by `finish`.
};

}  // namespace tenon
