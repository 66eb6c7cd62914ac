// Schemas, and what a model writes under them. The end of an input chooses what is written.

#include <cmath>
#include <deque>

#include <nlohmann/json.hpp>

#include "core/support/utf8.hpp"
#include "core/text/grammar/matcher.hpp"
#include "core/text/reply/reply_reader.hpp"
#include "tests/core/text/grammar/compiled.hpp"
#include "tests/core/text/tokenizer/small_vocabulary.hpp"
#include "tests/fuzz/target.hpp"

namespace tenon::fuzz {
namespace {

constexpr size_t longest_reply = 300;

/// A number too large for a double is JSON all the same.
bool is_json(std::string_view text) {
  try {
    return !OrderedJson::parse(text).is_discarded();
  } catch (const OrderedJson::out_of_range&) {
    return true;
  } catch (const OrderedJson::parse_error&) {
    return false;
  }
}

/// A token for each byte, and a control token for each marker of each family.
const Tokenizer& marked_tokenizer() {
  static const Tokenizer tokenizer = [] {
    testing::SmallVocabulary small;
    auto id = static_cast<TokenId>(small.texts.size());
    for (const char* marker :
         {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]", "<|tool_call>", "<tool_call|>", "<|\"|>",
          "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>"}) {
      small.spec.added_tokens.push_back({id++, marker, true});
    }
    small.spec.drops_leading_space = false;
    small.spec.pre_tokenizer.clear();
    return Tokenizer(small.spec);
  }();
  return tokenizer;
}

const ChatStyle& style_of(uint8_t choice) {
  static const std::deque<ChatStyle> styles = [] {
    std::deque<ChatStyle> all;
    for (const CallSyntax* syntax : call_syntaxes()) {
      Conventions conventions{
          .calls = syntax, .knows_tools = true, .writes_python_containers = true};
      if (syntax->answer_header.empty()) {
        conventions.reasoning_open = "<think>";
        conventions.reasoning_close = "</think>";
      }
      all.emplace_back(marked_tokenizer(), conventions,
                       std::vector<TokenId>{testing::SmallVocabulary::eos});
    }
    return all;
  }();
  return styles[choice % styles.size()];
}

/// `wanted` if the constraint allows it, and else the next that it does.
TokenId nearest_allowed(Constraint* constraint, TokenId wanted) {
  if (constraint == nullptr) return wanted;
  std::vector<float> logits(marked_tokenizer().size());
  constraint->restrict(logits);
  for (size_t step = 0; step < logits.size(); ++step) {
    const auto token = static_cast<TokenId>((wanted + step) % logits.size());
    if (std::isinf(logits[token])) continue;
    constraint->accept(token);
    return token;
  }
  promise(false, "some token is allowed");
  return wanted;
}

void write_reply(const ReplyFormat& format, Bytes wishes) {
  const Tokenizer& tokenizer = marked_tokenizer();
  const std::unique_ptr<Constraint> constraint = format.constraint({});
  ReplyReader reader(format, {}, TextStream(tokenizer, {}, true));
  std::vector<std::string> arguments;
  const auto take = [&](const std::vector<ReplyPart>& parts) {
    for (const auto& [kind, text] : parts) {
      promise(!text.empty() && utf8::is_valid(text), "each part is UTF-8, and not empty");
      if (kind == ReplyPart::Kind::call) {
        promise(format.may_call() && !text.empty(), "a call is of a tool that may be called");
        arguments.emplace_back();
      } else if (kind == ReplyPart::Kind::arguments) {
        promise(!arguments.empty(), "arguments follow their call");
        arguments.back() += text;
      }
    }
  };
  bool has_ended = false;
  for (const TokenId wish : tokenizer.encode(wishes.substr(0, longest_reply), false)) {
    const TokenId token = nearest_allowed(constraint.get(), wish);
    has_ended = std::ranges::count(format.style().end_tokens(), token) > 0;
    if (has_ended) break;
    take(reader.push(token));
  }
  take(reader.finish(has_ended));
  promise(!has_ended || !constraint || !reader.is_cut_short(), "a steered reply ends whole");
  promise(reader.calls() == arguments.size(), "each call is counted");
  for (const std::string& text : arguments) {
    promise(!has_ended || (text.starts_with('{') && is_json(text)), "arguments are a JSON object");
  }
}

}  // namespace

void schema(Bytes input) {
  const std::vector<Bytes> parts = parts_of(input, 2);
  accepts([&] {
    const grammar::Compiled compiled(parts[0], input.size() % 2 == 0);
    if (!compiled.grammar.is_live(compiled.root, grammar::audience::steering)) return;
    grammar::Matcher matcher(compiled.grammar, compiled.root);
    std::string text;
    for (const char wish : parts[1].substr(0, longest_reply)) {
      auto byte = static_cast<uint8_t>(wish);
      size_t tries = 0;
      for (; tries < 256 && matcher.next(matcher.start(), byte) == grammar::Matcher::dead; ++tries)
        ++byte;
      promise(tries < 256 || matcher.is_complete(matcher.start()), "there is no dead end");
      if (tries == 256) break;
      matcher.move_to(matcher.next(matcher.start(), byte));
      text += static_cast<char>(byte);
    }
    promise(!matcher.is_complete(matcher.start()) || is_json(text), "a whole reply is JSON");
  });
}

void reply(Bytes input) {
  const ChatStyle& style = style_of(take_byte(input));
  const uint8_t flags = take_byte(input);
  const std::vector<Bytes> parts = parts_of(input, 2);
  ReplyOptions options{.tools_json = std::string(parts[0]),
                       .tool_choice = static_cast<ToolChoice>(flags % 4 % 3),
                       .is_single_call = (flags & 4) != 0,
                       .may_reason = (flags & 8) == 0};
  if ((flags & 16) != 0) options.schema = R"({"type": "object"})";
  accepts([&] { write_reply(ReplyFormat(style, options), parts[1]); });
}

}  // namespace tenon::fuzz
