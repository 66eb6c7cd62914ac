#include "core/text/reply/reply_reader.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Kind = ReplyPart::Kind;

constexpr std::string_view spaces = " \n\t";

}  // namespace

std::string ReplyReader::Trimmer::pass(std::string_view text) {
  if (drops_leading) {
    text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
    if (text.empty()) return "";
    drops_leading = false;
    held = has_passed ? "\n\n" : "";
  }
  const size_t end = holds_trailing ? text.find_last_not_of(spaces) + 1 : text.size();
  std::string passed = end > 0 ? std::exchange(held, {}).append(text.substr(0, end)) : "";
  held += text.substr(end);
  has_passed = has_passed || end > 0;
  return passed;
}

void ReplyReader::Trimmer::skip(std::string_view text) {
  pass(text);
  held.clear();
}

void ReplyReader::Trimmer::start_paragraph() {
  held.clear();
  drops_leading = true;
}

ReplyReader::ReplyReader(const ReplyFormat& format, std::span<const TokenId> prompt,
                         TextStream text)
    : ReplyReader(format.reply_to(prompt), format, std::move(text)) {}

ReplyReader::ReplyReader(const ReplyStart& start, const ReplyFormat& format, TextStream text)
    : format_(format),
      parser_(format.grammar(), start.rule),
      text_(std::move(text)),
      reasoning_(format.style().tokenizer(), {}, false),
      arguments_(format.style().tokenizer(), {}, false),
      text_edges_{.holds_trailing = format.may_call()},
      counted_tokens_(start.prefill.size()) {
  if (start.has_empty_prefill) text_.start_text();
  for (const TokenId token : start.prefill) parse(token);
  if (!token_ends_.empty()) prefill_bytes_ = token_ends_.back();
}

std::vector<ReplyPart> ReplyReader::push(TokenId token) {
  parse(token);
  read_settled();
  return std::exchange(parts_, {});
}

void ReplyReader::parse(TokenId token) {
  parser_.start_token();
  size_t end = token_ends_.empty() ? 0 : token_ends_.back();
  for (const char byte : format_.style().bytes(token)) {
    // An end token gets here only if the request ignores it.
    if (byte != ChatStyle::end_byte && parser_.read(byte)) {
      ++end;
    } else if (!ChatStyle::is_control(byte)) {
      fail(ErrorKind::internal, "a reply has left its grammar");
    }
  }
  token_ends_.push_back(end);
  tokens_.push_back(token);
}

std::vector<ReplyPart> ReplyReader::finish(bool has_ended) {
  parser_.start_token();
  if (has_ended) parser_.read(ChatStyle::end_byte);
  const bool is_whole = parser_.finish();
  read_settled();
  is_cut_short_ = !is_whole && label_ != Label::overrun;
  add(Kind::reasoning, reasoning_.finish());
  if (calls_ == 0) add(Kind::text, text_.append(text_edges_.held));
  add(Kind::text, text_.finish());
  return std::exchange(parts_, {});
}

void ReplyReader::read_settled() {
  const grammar::Reading reading = parser_.settled();
  while (!text_.stopped() && label_ != Label::overrun) {
    const bool has_mark = read_marks_ < reading.mark_count();
    const size_t end = has_mark ? reading.mark(read_marks_).position : reading.text.size();
    for (const size_t stop : {std::clamp(prefill_bytes_, read_bytes_, end), end}) {
      take(reading.text.substr(read_bytes_, stop - read_bytes_));
      read_bytes_ = stop;
    }
    if (!has_mark || text_.stopped()) return;
    begin(reading.mark(read_marks_++));
  }
}

void ReplyReader::begin(const grammar::Mark& mark) {
  if (!code_point_.empty()) {
    add_string(grammar::encode_utf8(std::stoul(std::exchange(code_point_, {}), nullptr, 16)));
  }
  label_ = static_cast<Label>(mark.label);
  const std::string& text = format_.grammar()[mark.rule].text;
  if (label_ == Label::call) {
    ++calls_;
    parts_.push_back({Kind::call, text});
  } else if (!text.empty()) {
    add(Kind::arguments, arguments_.append(text));
  }
  if (label_ == Label::reasoning_tag) reasoning_edges_.start_paragraph();
  if (label_ == Label::reasoning_tag || label_ == Label::paragraph) text_edges_.start_paragraph();
}

void ReplyReader::take(std::string_view bytes) {
  if (bytes.empty()) return;
  if (read_bytes_ < prefill_bytes_) {
    if (label_ == Label::text) return text_edges_.skip(bytes);
    if (label_ == Label::reasoning) return reasoning_edges_.skip(bytes);
    if (label_ == Label::reasoning_tag) return;
  }
  switch (label_) {
    case Label::text: return add(Kind::text, text_.append(text_edges_.pass(spelled(bytes))));
    case Label::reasoning:
      add(Kind::reasoning, reasoning_.append(reasoning_edges_.pass(spelled(bytes))));
      [[fallthrough]];
    case Label::reasoning_tag: return count_reasoning(bytes.size());
    case Label::object:
    case Label::object_end:
    case Label::json: return add(Kind::arguments, arguments_.append(spelled(bytes)));
    case Label::string:
    case Label::key: return add_string(spelled(bytes));
    case Label::code_point: code_point_ += bytes; return;
    case Label::syntax:
    case Label::paragraph:
    case Label::overrun:
    case Label::call: return;
  }
}

size_t ReplyReader::token_at(size_t position) const {
  return std::ranges::upper_bound(token_ends_, position) - token_ends_.begin();
}

/// Counts the tokens that hold any of the next bytes.
void ReplyReader::count_reasoning(size_t bytes) {
  const size_t first = std::max(token_at(read_bytes_), counted_tokens_);
  counted_tokens_ = std::min(token_at(read_bytes_ + bytes - 1) + 1, tokens_.size());
  reasoning_tokens_ += counted_tokens_ - std::min(first, counted_tokens_);
}

/// The next bytes as text. In a string, a control token stands for its spelling. So does a marker
/// in a chat's text, where it is a mention of its tag. Other control tokens are dropped.
std::string ReplyReader::spelled(std::string_view bytes) const {
  const bool is_prose = label_ == Label::text || label_ == Label::reasoning;
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (!ChatStyle::is_control(bytes[i])) {
      text += bytes[i];
      continue;
    }
    const bool is_mention = format_.options().is_chat && bytes[i] != ChatStyle::control_byte;
    if (bytes[i] == ChatStyle::end_byte || (is_prose && !is_mention)) continue;
    const std::string_view spelling =
        format_.style().tokenizer().piece(tokens_.at(token_at(read_bytes_ + i)));
    label_ == Label::json ? append_json_escaped(text, spelling) : void(text += spelling);
  }
  return text;
}

void ReplyReader::add_string(std::string_view text) {
  std::string json;
  append_json_escaped(json, text);
  add(Kind::arguments, arguments_.append(json));
}

void ReplyReader::add(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (parts_.empty() || parts_.back().kind != kind) parts_.push_back({kind});
  parts_.back().text += text;
}

}  // namespace tenon
