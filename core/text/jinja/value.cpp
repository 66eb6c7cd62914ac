#include "core/text/jinja/value.hpp"

#include <algorithm>
#include <bit>

#include "core/text/jinja/storage.hpp"

namespace tenon::jinja {

Value::Value() = default;
Value::Value(Kind kind, std::shared_ptr<Object> object) : kind_(kind), object_(std::move(object)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::undefined(const Value& name) {
  Value result = name.is(Kind::text) ? name.with_flavor(Flavor::ordinary) : Value();
  result.kind_ = Kind::undefined;
  return result;
}

Value Value::none() { return {Kind::none, nullptr}; }

Value Value::boolean(bool value) {
  Value result(Kind::boolean, nullptr);
  result.scalar_ = value ? 1 : 0;
  return result;
}

Value Value::integer(int64_t value) {
  Value result(Kind::integer, nullptr);
  result.scalar_ = value;
  return result;
}

Value Value::real(double value) {
  Value result(Kind::real, nullptr);
  result.scalar_ = std::bit_cast<int64_t>(value);
  return result;
}

Value Value::long_integer(double nearest, const Value& digits) {
  Value result = real(nearest);
  result.object_ = digits.object_;
  return result;
}

Value Value::literal(std::string_view text) {
  auto storage = std::make_shared<TextStorage>();
  storage->append_bytes(text);
  storage->origins.assign(text.size(), static_cast<char>(Origin::template_text));
  return Value(Kind::text, std::move(storage)).window(0, text.size());
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::boolean:
    case Kind::integer:
    case Kind::text:
    case Kind::list: return scalar_ != 0 || flavor_ == Flavor::generator;
    case Kind::real: return as_real() != 0;
    case Kind::dict: return !entries().empty();
    default: return true;
  }
}

std::string_view Value::type_name() const {
  if (flavor_ == Flavor::tuple) return "tuple";
  if (flavor_ == Flavor::view) return "dict view";
  if (flavor_ == Flavor::generator) return "generator";
  static constexpr std::string_view names[] = {"undefined", "None", "bool",  "int",
                                               "float",     "str",  "list",  "dict",
                                               "namespace", "loop", "macro", "function"};
  return names[static_cast<size_t>(kind_)];
}

Value Value::with_flavor(Flavor flavor) const {
  Value result = *this;
  result.flavor_ = flavor;
  return result;
}

int64_t Value::as_integer() const {
  if (!is_integral()) reject("an integer");
  return scalar_;
}

double Value::as_real() const {
  if (!is_number()) reject("a number");
  return is(Kind::real) ? std::bit_cast<double>(scalar_) : static_cast<double>(scalar_);
}

std::string_view Value::text() const {
  if (!is(Kind::text)) reject("a string");
  return {object<TextStorage>().bytes.data() + begin_, static_cast<size_t>(scalar_)};
}

std::span<const Value> Value::items() const {
  if (!is(Kind::list)) reject("a list");
  return {object<ListStorage>().items.data() + begin_, static_cast<size_t>(scalar_)};
}

std::span<const Entry> Value::entries() const {
  if (!is(Kind::dict) && !is(Kind::name_space)) reject("a dict");
  return object<DictStorage>().entries;
}

const Value* Value::find(Sandbox& sandbox, const Value& key) const {
  return entries().empty() ? nullptr : object<DictStorage>().find(sandbox, key);
}

std::string_view Value::label() const {
  if (object_ == nullptr || !(is(Kind::real) || is(Kind::undefined))) return {};
  const std::string_view bytes = object<TextStorage>().bytes;
  return is(Kind::real) ? bytes : bytes.substr(begin_, scalar_);
}

Origin Value::origin_at(size_t byte) const {
  return static_cast<Origin>(object<TextStorage>().origins[begin_ + byte]);
}

bool Value::is_ascii() const { return is(Kind::text) && object<TextStorage>().ascii; }

PromptText Value::to_prompt() const {
  PromptText prompt{std::string(text()), {}};
  const auto origins = std::string_view(object<TextStorage>().origins).substr(begin_, scalar_);
  constexpr char caller = static_cast<char>(Origin::caller);
  for (size_t begin = origins.find(caller); begin != std::string_view::npos;) {
    const size_t end = std::min(origins.find_first_not_of(caller, begin), origins.size());
    prompt.plain.push_back({begin, end});
    begin = origins.find(caller, end);
  }
  return prompt;
}

Value Value::window(size_t begin, size_t end) const {
  Value result = *this;
  result.begin_ += static_cast<uint32_t>(begin);
  result.scalar_ = static_cast<int64_t>(end - begin);
  return result;
}

Value Value::concatenate(Sandbox& sandbox, const Value& tail) const {
  const size_t size = scalar_;
  const size_t stored =
      is(Kind::text) ? object<TextStorage>().bytes.size() : object<ListStorage>().items.size();
  const bool in_place =
      object_->belongs_to(sandbox) && begin_ + size == stored && object_ != tail.object_;
  Value result = window(0, size + tail.scalar_);
  if (!in_place) result.begin_ = 0;

  if (is(Kind::text)) {
    if (!in_place) result.object_ = sandbox.make<TextStorage>();
    auto& storage = result.object<TextStorage>();
    if (!in_place) storage.append(sandbox, object<TextStorage>(), begin_, size);
    storage.append(sandbox, tail.object<TextStorage>(), tail.begin_, tail.text().size());
  } else {
    if (!in_place) result.object_ = sandbox.make<ListStorage>();
    auto& storage = result.object<ListStorage>();
    for (const Value& item : items().first(in_place ? 0 : size)) storage.push(sandbox, item);
    for (const Value& item : tail.items()) storage.push(sandbox, item);
  }
  return result;
}

void Value::reject(std::string_view expected) const {
  if (is(Kind::undefined) && !label().empty()) fault("'{}' is undefined", label());
  fault("expected {}, not {}", expected, type_name());
}

TextBuilder::TextBuilder(Sandbox& sandbox)
    : sandbox_(sandbox), storage_(sandbox.make<TextStorage>()) {}
TextBuilder::~TextBuilder() = default;

void TextBuilder::append(std::string_view bytes, Origin origin) {
  storage_->append(sandbox_, bytes, origin);
}

void TextBuilder::append(const Value& text) { append(text, 0, text.text().size()); }

void TextBuilder::append(const Value& text, size_t begin, size_t end) {
  if (!text.is(Kind::text)) text.reject("a string");
  storage_->append(sandbox_, text.object<TextStorage>(), text.begin_ + begin, end - begin);
}

void TextBuilder::repeat(std::string_view bytes, int64_t count) {
  for (int64_t i = 0; i < count; ++i) append(bytes);
}

Value TextBuilder::finish() const {
  return Value(Kind::text, storage_).window(0, storage_->bytes.size());
}

ListBuilder::ListBuilder(Sandbox& sandbox)
    : sandbox_(sandbox), storage_(sandbox.make<ListStorage>()) {}
ListBuilder::~ListBuilder() = default;

void ListBuilder::push(Value item) { storage_->push(sandbox_, std::move(item)); }

Value ListBuilder::finish(Flavor flavor) const {
  return Value(Kind::list, storage_).window(0, storage_->items.size()).with_flavor(flavor);
}

Value make_text(Sandbox& sandbox, std::string_view bytes, Origin origin) {
  TextBuilder text(sandbox);
  text.append(bytes, origin);
  return text.finish();
}

Value make_tuple(Sandbox& sandbox, std::initializer_list<Value> items) {
  ListBuilder tuple(sandbox);
  for (const Value& item : items) tuple.push(item);
  return tuple.finish(Flavor::tuple);
}

Value make_dict(Sandbox& sandbox, Kind kind) { return {kind, sandbox.make<DictStorage>()}; }

void set_entry(Sandbox& sandbox, const Value& dict, const Value& key, Value value) {
  dict.object<DictStorage>().set(sandbox, key, std::move(value));
}

}  // namespace tenon::jinja
