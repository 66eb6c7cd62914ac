#include "core/text/jinja/formatting.hpp"

#include <algorithm>
#include <cmath>

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace tenon::jinja {
namespace {

/// How one field is printed, whichever syntax asked for it.
struct Field {
  char fill = ' ';
  char align = 0;
  char sign = 0;
  bool zeros = false;
  int width = 0;
  int precision = -1;
  char type = 0;
};

/// Removes and returns the first character if it is one of `choices`, else returns 0.
char take(std::string_view& text, std::string_view choices) {
  if (text.empty() || choices.find(text.front()) == npos) return 0;
  const char first = text.front();
  text.remove_prefix(1);
  return first;
}

int take_number(std::string_view& text) {
  constexpr int largest = 10'000;
  int number = 0;
  while (const char digit = take(text, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > largest) fault("a number in a format exceeds {}", largest);
  }
  return number;
}

std::string magnitude_text(const Value& number, const Field& field) {
  if (std::string_view("feg").find(field.type) == npos && number.is_integral()) {
    const auto bits = static_cast<uint64_t>(number.as_integer());
    const std::string pattern = {'{', ':', field.type == 0 ? 'd' : field.type, '}'};
    return fmt::format(fmt::runtime(pattern), number.as_integer() < 0 ? 0 - bits : bits);
  }
  const double magnitude = std::abs(number.as_real());
  const int precision = field.precision < 0 ? 6 : field.precision;
  switch (field.type) {
    case 'f': return fmt::format("{:.{}f}", magnitude, precision);
    case 'e': return fmt::format("{:.{}e}", magnitude, precision);
    case 'g':
    case 0: return fmt::format("{:.{}g}", magnitude, precision);
    default: number.reject("an integer");
  }
}

Value format_field(Sandbox& sandbox, const Value& value, const Field& field) {
  const bool numeric =
      field.type == 0 ? value.is(Kind::integer) || value.is(Kind::real) : field.type != 's';
  Value text;
  if (numeric) {
    std::string sign = field.sign == 0 ? "" : std::string(1, field.sign);
    if (std::signbit(value.as_real())) sign = "-";
    const bool shortest = value.is(Kind::real) && field.type == 0 && field.precision < 0;
    text = shortest ? to_text(sandbox, Value::real(std::abs(value.as_real())))
                    : make_text(sandbox, magnitude_text(value, field));
    if (field.zeros) {
      text =
          pad(sandbox, text, field.width - std::ssize(sign), make_text(sandbox, "0"), Side::left);
    }
    text = make_text(sandbox, sign).concatenate(sandbox, text);
  } else {
    text = to_text(sandbox, value);
    if (field.precision >= 0) {
      text =
          get_slice(sandbox, text, Value::none(), Value::integer(field.precision), Value::none());
    }
  }
  const Value fill = make_text(sandbox, {&field.fill, 1});
  if (field.align == '^') {  // An odd space goes on the right, unlike in `str.center`.
    text = pad(sandbox, text, (field.width + length_of(sandbox, text)) / 2, fill, Side::left);
  }
  const bool flush_right = field.align == 0 ? numeric : field.align == '>';
  return pad(sandbox, text, field.width, fill, flush_right ? Side::left : Side::right);
}

Field take_percent_field(std::string_view& rest) {
  Field field{.align = '>'};
  while (const char flag = take(rest, "-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '+' || flag == ' ') field.sign = flag;
    if (flag == '0') field.zeros = true;
  }
  field.width = take_number(rest);
  if (take(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take(rest, "srdixXofeg");
  if (field.type == 0) fault("unsupported conversion after '%' in a format");
  if (field.type == 'i') field.type = 'd';
  return field;
}

Field parse_brace_field(std::string_view specification) {
  std::string_view rest = specification;
  Field field;
  if (rest.size() > 1 && std::string_view("<>^").find(rest[1]) != npos) {
    field.fill = rest.front();
    rest.remove_prefix(1);
  }
  field.align = take(rest, "<>^");
  field.sign = take(rest, "+ ");
  field.zeros = take(rest, "0") != 0;
  field.width = take_number(rest);
  if (take(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take(rest, "sdxXobfeg");
  if (!rest.empty()) fault("unsupported format '{}'", specification);
  return field;
}

const Value& brace_argument(const Call& call, std::string_view name, size_t& next) {
  for (const auto& [keyword, value] : call.keywords) {
    call.sandbox.step();
    if (keyword.text() == name) return value;
  }
  std::string_view rest = name;
  const size_t index = name.empty() ? next++ : take_number(rest);
  if (!rest.empty() || index >= call.positional.size()) fault("no argument for '{{{}}}'", name);
  return call.positional[index];
}

/// Formats what stood between two braces.
Value format_brace_field(const Call& call, std::string_view inside, size_t& next) {
  const size_t colon = std::min(inside.find(':'), inside.size());
  std::string_view name = inside.substr(0, colon);
  const bool repr = name.ends_with("!r");
  if (repr || name.ends_with("!s")) name.remove_suffix(2);
  const Value& value = brace_argument(call, name, next);
  return format_field(call.sandbox, repr ? to_repr(call.sandbox, value) : value,
                      parse_brace_field(inside.substr(std::min(colon + 1, inside.size()))));
}

}  // namespace

Value format_percent(Sandbox& sandbox, const Value& pattern, const Value& arguments) {
  const auto values =
      arguments.flavor() == Flavor::tuple ? arguments.items() : std::span(&arguments, 1);
  const std::string_view bytes = pattern.text();
  sandbox.scan(bytes.size());
  TextBuilder out(sandbox);
  size_t used = 0;
  size_t offset = 0;
  for (size_t percent = bytes.find('%'); percent != npos; percent = bytes.find('%', offset)) {
    std::string_view rest = bytes.substr(percent + 1);
    const bool doubled = take(rest, "%") != 0;
    out.append(pattern, offset, doubled ? percent + 1 : percent);
    if (!doubled) {
      const Value* argument = nullptr;
      if (const size_t close = rest.starts_with('(') ? rest.find(')') : npos; close != npos) {
        argument = arguments.find(sandbox, pattern.window(percent + 2, percent + 1 + close));
        rest.remove_prefix(close + 1);
      } else if (used < values.size()) {
        argument = &values[used++];
      }
      if (argument == nullptr) fault("too few arguments for a format");
      Field field = take_percent_field(rest);
      Value value = field.type == 'r' ? to_repr(sandbox, *argument) : *argument;
      if (field.type == 'r') field.type = 's';
      if (field.type == 'd') value = truncate_to_integer(value);
      out.append(format_field(sandbox, value, field));
    }
    offset = bytes.size() - rest.size();
  }
  if (used < values.size() && !arguments.is(Kind::dict)) fault("too many arguments for a format");
  out.append(pattern, offset, bytes.size());
  return out.finish();
}

Value format_braces(const Call& call) {
  const std::string_view bytes = call.self.text();
  call.sandbox.scan(bytes.size());
  TextBuilder out(call.sandbox);
  size_t next = 0;
  size_t offset = 0;
  for (size_t at = bytes.find_first_of("{}"); at != npos; at = bytes.find_first_of("{}", offset)) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    const size_t close = doubled ? at + 1 : bytes.find('}', at);
    if (close == npos || close == at) fault("a format has an unmatched brace");
    out.append(call.self, offset, doubled ? at + 1 : at);
    if (!doubled) out.append(format_brace_field(call, bytes.substr(at + 1, close - at - 1), next));
    offset = close + 1;
  }
  out.append(call.self, offset, bytes.size());
  return out.finish();
}

}  // namespace tenon::jinja
