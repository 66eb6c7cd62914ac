#include "core/text/grammar/json_document.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/json_outline.hpp"

namespace tenon {
namespace {

/// Builds a valid document from the parser's events, which alone have a number's own digits.
class ExactDocument final : public OrderedJson::json_sax_t {
 public:
  explicit ExactDocument(OrderedJson& root) : next_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool number_float(double value, const std::string& spelling) override {
    const bool is_integer = spelling.find_first_not_of("-0123456789") == std::string::npos;
    if (!is_integer || std::ranges::none_of(open_, &Container::is_in_constant)) return add(value);
    return add(OrderedJson::binary({spelling.begin(), spelling.end()}));
  }

  bool key(std::string& text) override {
    open_.back().is_in_constant = text == "const" || text == "enum";
    next_ = &(*open_.back().value)[text];
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(OrderedJson::object()); }
  bool start_array(size_t /*size*/) override { return open(OrderedJson::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const OrderedJson::exception& /*error*/) override {
    return false;
  }

 private:
  struct Container {
    OrderedJson* value;
    bool is_in_constant = false;  ///< Its latest key is `const` or `enum`.
  };

  bool add(OrderedJson value) {
    if (!open_.empty() && open_.back().value->is_array())
      next_ = &open_.back().value->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(OrderedJson container) {
    add(std::move(container));
    open_.push_back({next_});
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Container> open_;
  OrderedJson* next_;  ///< The place of the latest value, or behind a key, of the next.
};

bool may_have_long_integer(std::string_view text) {
  constexpr size_t fewest_digits = 19;
  const auto is_digit = [](char byte, char /*unused*/) { return byte >= '0' && byte <= '9'; };
  return !std::ranges::search_n(text, fewest_digits, '0', is_digit).empty();
}

}  // namespace

OrderedJson parse_ordered_json(std::string_view text, std::string_view what) {
  constexpr size_t max_keys = 4096;
  if (const auto fault = check_json_outline(text, max_keys)) {
    fail(ErrorKind::invalid_argument, "{} {}", what, fault->problem);
  }
  try {
    return OrderedJson::parse(text);
  } catch (const OrderedJson::parse_error& error) {
    fail(ErrorKind::invalid_argument, "{} is not valid JSON, at byte {}", what, error.byte);
  } catch (const OrderedJson::out_of_range&) {
    fail(ErrorKind::invalid_argument, "{} has a number that is too large", what);
  }
}

OrderedJson parse_schema_json(std::string_view text, std::string_view what) {
  OrderedJson document = parse_ordered_json(text, what);
  if (may_have_long_integer(text)) {
    ExactDocument builder(document);
    OrderedJson::sax_parse(text, &builder);
  }
  return document;
}

bool is_number(const OrderedJson& value) { return value.is_number() || value.is_binary(); }

std::string spell_number(const OrderedJson& number) {
  if (!number.is_binary()) return number.dump();
  return {number.get_binary().begin(), number.get_binary().end()};
}

void append_json_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view characters = "\"\\\b\f\n\r\t";
  for (const char byte : text) {
    if (const size_t index = characters.find(byte); index != std::string_view::npos) {
      out += {'\\', "\"\\bfnrt"[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += fmt::format("\\u{:04x}", int{byte});
    } else {
      out += byte;
    }
  }
}

}  // namespace tenon
