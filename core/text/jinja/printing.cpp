#include "core/text/jinja/printing.hpp"

#include <cmath>
#include <numeric>

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/unicode.hpp"

namespace tenon::jinja {
namespace {

std::string number_text(const Value& number) {
  if (number.is_integral()) return std::to_string(number.as_integer());
  if (!number.label().empty()) return std::string(number.label());
  if (std::isnan(number.as_real())) return "nan";
  // Like Python, fmt prints the shortest digits, with an exponent below 1e-4 and from 1e16.
  const std::string text = fmt::format("{}", number.as_real());
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// Writes `text` in quotes. `escape` gives a character's other spelling, or an empty string.
template <class Escape>
void write_quoted(TextBuilder& out, const Value& text, std::string_view quote, Escape escape) {
  const std::string_view bytes = text.text();
  out.append(quote);
  size_t copied = 0;
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t begin = offset;
    const std::string escaped = escape(next_character(bytes, offset));
    if (escaped.empty()) continue;
    out.append(text, copied, begin);
    out.append(escaped, text.origin_at(begin));
    copied = offset;
  }
  out.append(text, copied, bytes.size());
  out.append(quote);
}

std::string common_escape(char32_t character, char quote) {
  if (character == '\n') return "\\n";
  if (character == '\r') return "\\r";
  if (character == '\t') return "\\t";
  if (character == '\\') return "\\\\";
  if (character == static_cast<unsigned char>(quote)) return {'\\', quote};
  return {};
}

std::string python_escape(char32_t character, char quote) {
  std::string escaped = common_escape(character, quote);
  if (!escaped.empty() || is_printable(character)) return escaped;
  const uint32_t code = character;
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(char32_t character, bool ensure_ascii) {
  if (character == '\b') return "\\b";
  if (character == '\f') return "\\f";
  std::string escaped = common_escape(character, '"');
  const uint32_t code = character;
  if (!escaped.empty() || (code >= ' ' && (code <= '~' || !ensure_ascii))) return escaped;
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  const uint32_t bits = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (bits >> 10), 0xDC00 + (bits & 0x3FF));
}

class ReprWriter {
 public:
  explicit ReprWriter(TextBuilder& out) : out_(out) {}

  void write(const Value& value) {
    switch (value.kind()) {
      case Kind::undefined: return out_.append("Undefined");
      case Kind::none: return out_.append("None");
      case Kind::boolean: return out_.append(value.truthy() ? "True" : "False");
      case Kind::integer:
      case Kind::real: return out_.append(number_text(value));
      case Kind::text: return write_text(value);
      case Kind::list: return write_list(value);
      case Kind::dict: return write_dict(value, "{", "}");
      case Kind::name_space: return write_dict(value, "<Namespace {", "}>");
      default: return out_.append("<" + std::string(value.type_name()) + ">");
    }
  }

 private:
  void write_text(const Value& text) {
    const auto holds = [&](char c) { return text.text().find(c) != std::string_view::npos; };
    const char quote = holds('\'') && !holds('"') ? '"' : '\'';
    write_quoted(out_, text, {&quote, 1}, [&](char32_t c) { return python_escape(c, quote); });
  }

  void write_list(const Value& list) {
    const DepthGuard guard(depth_, max_value_depth, "a value is");
    const bool tuple = list.flavor() == Flavor::tuple;
    out_.append(tuple ? "(" : "[");
    std::string_view separator;
    for (const Value& item : list.items()) {
      out_.append(std::exchange(separator, ", "));
      write(item);
    }
    if (tuple && list.items().size() == 1) out_.append(",");
    out_.append(tuple ? ")" : "]");
  }

  void write_dict(const Value& dict, std::string_view open, std::string_view close) {
    const DepthGuard guard(depth_, max_value_depth, "a value is");
    out_.append(open);
    std::string_view separator;
    for (const auto& [key, value] : dict.entries()) {
      out_.append(std::exchange(separator, ", "));
      write(key);
      out_.append(": ");
      write(value);
    }
    out_.append(close);
  }

  TextBuilder& out_;
  int depth_ = 0;
};

class JsonWriter {
 public:
  JsonWriter(Sandbox& sandbox, TextBuilder& out, const JsonStyle& style)
      : sandbox_(sandbox), out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is(Kind::text)) return write_text(value);
    if (value.is(Kind::dict)) return write_dict(value);
    if (value.is(Kind::list) && value.flavor() <= Flavor::tuple) return write_list(value);
    write_scalar(value);
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::none)) return out_.append("null");
    if (value.is(Kind::boolean)) return out_.append(value.truthy() ? "true" : "false");
    if (!value.is_number()) value.reject("a value that JSON can hold");
    const double number = value.as_real();
    if (std::isnan(number)) return out_.append("NaN");
    if (std::isinf(number)) return out_.append(number < 0 ? "-Infinity" : "Infinity");
    out_.append(number_text(value));
  }

  void write_text(const Value& text) {
    write_quoted(out_, text, "\"", [&](char32_t c) { return json_escape(c, style_.ensure_ascii); });
  }

  void write_list(const Value& list) {
    const DepthGuard guard(depth_, max_value_depth, "a value is");
    out_.append("[");
    for (size_t i = 0; i < list.items().size(); ++i) {
      start_item(i);
      write(list.items()[i]);
    }
    if (list.truthy()) break_line(depth_ - 1);
    out_.append("]");
  }

  void write_dict(const Value& dict) {
    const DepthGuard guard(depth_, max_value_depth, "a value is");
    const std::vector<size_t> order = key_order(dict);
    out_.append("{");
    for (size_t i = 0; i < order.size(); ++i) {
      const auto& [key, value] = dict.entries()[order[i]];
      start_item(i);
      write_key(key);
      write_separator(style_.key_separator, ": ");
      write(value);
    }
    if (dict.truthy()) break_line(depth_ - 1);
    out_.append("}");
  }

  std::vector<size_t> key_order(const Value& dict) {
    if (style_.sort_keys) return sorted_positions(sandbox_, to_list(sandbox_, dict).items(), false);
    std::vector<size_t> order(dict.entries().size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  void write_key(const Value& key) {
    if (key.is(Kind::text)) return write_text(key);
    out_.append("\"");
    write_scalar(key);
    out_.append("\"");
  }

  void write_separator(const Value& chosen, std::string_view usual) {
    if (chosen.is_given()) return out_.append(chosen);
    out_.append(usual);
  }

  void start_item(size_t index) {
    if (index > 0) write_separator(style_.item_separator, style_.indent.is_given() ? "," : ", ");
    break_line(depth_);
  }

  void break_line(int level) {
    if (!style_.indent.is_given()) return;
    out_.append("\n");
    for (int i = 0; i < level; ++i) out_.append(style_.indent);
  }

  Sandbox& sandbox_;
  TextBuilder& out_;
  const JsonStyle& style_;
  int depth_ = 0;
};

}  // namespace

Value to_text(Sandbox& sandbox, const Value& value) {
  if (value.is(Kind::text)) return value;
  return value.is(Kind::undefined) ? make_text(sandbox, "") : to_repr(sandbox, value);
}

Value to_repr(Sandbox& sandbox, const Value& value) {
  TextBuilder out(sandbox);
  ReprWriter(out).write(value);
  return out.finish();
}

Value to_json(Sandbox& sandbox, const Value& value, const JsonStyle& style) {
  TextBuilder out(sandbox);
  JsonWriter(sandbox, out, style).write(value);
  return out.finish();
}

}  // namespace tenon::jinja
