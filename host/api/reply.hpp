#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/text/reply/reply_reader.hpp"
#include "host/api/reply_format.hpp"

namespace tenon::library {

/// What a reply's tokens become: text alone, or with a format, its parts.
class Reply {
 public:
  /// `format` may be null. The first `requested_stops` stop strings of `stream` are the request's,
  /// and the others the model's.
  Reply(std::shared_ptr<const Text> text, std::shared_ptr<const CompiledFormat> format,
        std::span<const TokenId> prompt, TextStream stream, size_t requested_stops)
      : text_(std::move(text)), format_(std::move(format)), requested_stops_(requested_stops) {
    if (format_) {
      reader_.emplace(format_->format, prompt, std::move(stream));
    } else {
      stream_.emplace(std::move(stream));
    }
  }

  std::vector<ReplyPart> push(TokenId token) {
    return reader_ ? reader_->push(token) : as_parts(stream_->push(token));
  }
  std::vector<ReplyPart> finish(bool has_ended) {
    return reader_ ? reader_->finish(has_ended) : as_parts(stream_->finish());
  }

  const TextStream& stream() const { return reader_ ? reader_->text() : *stream_; }
  const ReplyReader* reader() const { return reader_ ? &*reader_ : nullptr; }
  bool met_model_stop() const {
    return stream().stopped() && stream().stop_index() >= requested_stops_;
  }
  bool is_json() const { return format_ && format_->format.options().schema; }
  bool is_cut_short() const { return reader_ && reader_->is_cut_short(); }

 private:
  static std::vector<ReplyPart> as_parts(std::string_view text) {
    if (text.empty()) return {};
    return {{ReplyPart::Kind::text, std::string(text)}};
  }

  std::shared_ptr<const Text> text_;
  std::shared_ptr<const CompiledFormat> format_;
  size_t requested_stops_;
  std::optional<TextStream> stream_;
  std::optional<ReplyReader> reader_;
};

}  // namespace tenon::library
