#include "core/text/chat/json_values.hpp"

#include <deque>

#include <nlohmann/json.hpp>

#include "core/text/chat/chat_template.hpp"
#include "core/text/jinja/printing.hpp"

namespace tenon {
namespace {

using jinja::Value;

/// Builds values straight from the parser's events. An ordered_json in between would take quadratic
/// time over an object's keys, and lose the digits of long integers.
class ValueReader final : public nlohmann::json::json_sax_t {
 public:
  explicit ValueReader(jinja::Sandbox& sandbox) : sandbox_(sandbox) {}

  const Value& result() const { return result_; }

  bool null() override { return add(Value::none()); }
  bool boolean(bool value) override { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) override { return add(Value::integer(value)); }

  bool number_unsigned(uint64_t value) override {
    if (std::in_range<int64_t>(value)) return number_integer(static_cast<int64_t>(value));
    return number_float(static_cast<double>(value), std::to_string(value));
  }

  bool number_float(double value, const std::string& spelling) override {
    if (spelling.find_first_not_of("-0123456789") != std::string::npos) {
      return add(Value::real(value));
    }
    return add(Value::long_integer(value, jinja::make_text(sandbox_, spelling)));
  }

  bool string(std::string& text) override { return add(callers_text(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool key(std::string& text) override {
    open_.back().key = callers_text(text);
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(jinja::make_dict(sandbox_)); }
  bool start_array(size_t /*size*/) override { return open({}); }
  bool end_object() override { return close(open_.back().dict); }
  bool end_array() override { return close(open_.back().list.finish()); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Drop the exception's id, and its quotation of the input, which may be huge or not UTF-8.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    fail(ErrorKind::invalid_argument, "not valid JSON: {}",
         message.substr(0, message.find("; last read")));
  }

 private:
  /// An object if `dict` is defined, else an array.
  struct Container {
    Value dict;
    Value key;
    jinja::ListBuilder list;
  };

  Value callers_text(std::string_view text) {
    return jinja::make_text(sandbox_, text, jinja::Origin::caller);
  }

  bool open(Value dict) {
    if (std::ssize(open_) == jinja::max_value_depth) {
      fail(ErrorKind::invalid_argument, "nested more than {} deep", jinja::max_value_depth);
    }
    open_.push_back({std::move(dict), {}, jinja::ListBuilder(sandbox_)});
    return true;
  }

  bool close(Value container) {
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.dict.is(jinja::Kind::dict)) {
      jinja::set_entry(sandbox_, parent.dict, parent.key, std::move(value));
    } else {
      parent.list.push(std::move(value));
    }
    return true;
  }

  jinja::Sandbox& sandbox_;
  std::deque<Container> open_;
  Value result_;
};

std::string quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Value parse_json_value(jinja::Sandbox& sandbox, std::string_view json, std::string_view what) {
  ValueReader reader(sandbox);
  try {
    nlohmann::json::sax_parse(json, &reader);
  } catch (const Error& error) {
    fail(error.kind(), "the chat's {}: {}", what, error.what());
  }
  return reader.result();
}

Value to_value(jinja::Sandbox& sandbox, const OrderedJson& json) {
  const auto text = [&](std::string_view bytes) {
    return jinja::make_text(sandbox, bytes, jinja::Origin::caller);
  };
  if (json.is_string()) return text(json.get_ref<const std::string&>());
  if (json.is_object()) {
    Value dict = jinja::make_dict(sandbox);
    for (auto item = json.begin(); item != json.end(); ++item) {
      jinja::set_entry(sandbox, dict, text(item.key()), to_value(sandbox, *item));
    }
    return dict;
  }
  if (!json.is_array()) return parse_json_value(sandbox, json.dump(), "tools");
  jinja::ListBuilder list(sandbox);
  for (const OrderedJson& item : json) list.push(to_value(sandbox, item));
  return list.finish();
}

std::string to_json_text(jinja::Sandbox& sandbox, const Value& value) {
  return std::string(jinja::to_json(sandbox, value, {}).text());
}

Value field(jinja::Sandbox& sandbox, const Value& dict, std::string_view key) {
  const Value* found = dict.find(sandbox, jinja::make_text(sandbox, key));
  return found != nullptr ? *found : Value();
}

void set_field(jinja::Sandbox& sandbox, const Value& dict, std::string_view key, Value value) {
  jinja::set_entry(sandbox, dict, jinja::make_text(sandbox, key), std::move(value));
}

std::string messages_to_json(std::span<const ChatMessage> messages) {
  std::string json = "[";
  for (const ChatMessage& message : messages) {
    if (json.size() > 1) json += ',';
    json +=
        fmt::format(R"({{"role":{},"content":{}}})", quote(message.role), quote(message.content));
  }
  return json + "]";
}

}  // namespace tenon
