#include "core/text/jinja/frames.hpp"

#include <limits>

namespace tenon::jinja {

std::shared_ptr<Scope> Scope::make(Sandbox& sandbox, std::shared_ptr<Scope> parent) {
  auto scope = sandbox.make<Scope>();
  scope->parent_ = std::move(parent);
  return scope;
}

const Value* Scope::find(Sandbox& sandbox, Symbol symbol) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) {
    sandbox.step(scope->variables_.size() / 32);
    for (const auto& [name, value] : scope->variables_) {
      if (name == symbol) return &value;
    }
  }
  return nullptr;
}

void Scope::set(Sandbox& sandbox, Symbol symbol, Value value) {
  sandbox.step(1 + variables_.size() / 32);
  for (auto& [name, slot] : variables_) {
    if (name != symbol) continue;
    slot = std::move(value);
    return;
  }
  charge(2 * sizeof(variables_[0]));
  variables_.emplace_back(symbol, std::move(value));
}

void Scope::drop_references() noexcept {
  parent_.reset();
  variables_.clear();
}

void Loop::start(Value candidates, Condition condition, int depth) {
  candidates_ = std::move(candidates);
  condition_ = std::move(condition);
  depth_ = depth;
}

std::optional<Value> Loop::advance() {
  std::optional<Value> item = item_at(index_ + 1);
  if (item) ++index_;
  return item;
}

std::optional<Value> Loop::item_at(int64_t index) {
  const size_t count = candidates_.items().size();
  if (index < 0) return std::nullopt;
  if (!condition_) {
    if (std::cmp_less(index, count)) return candidates_.items()[index];
    return std::nullopt;
  }
  while (index >= std::ssize(accepted_) && examined_ < count) {
    const size_t position = examined_++;
    const Value candidate = candidates_.items()[position];  // The condition may move the items.
    if (!condition_(candidate)) continue;
    charge(2 * sizeof position);
    accepted_.push_back(position);
  }
  if (index >= std::ssize(accepted_)) return std::nullopt;
  return candidates_.items()[accepted_[index]];
}

int64_t Loop::length() {
  if (!condition_) return std::ssize(candidates_.items());
  item_at(std::numeric_limits<int64_t>::max());
  return std::ssize(accepted_);
}

Value Loop::attribute(const Value& name) {
  const std::string_view text = name.text();
  if (text == "index0") return Value::integer(index_);
  if (text == "index") return Value::integer(index_ + 1);
  if (text == "first") return Value::boolean(index_ == 0);
  if (text == "last") return Value::boolean(!item_at(index_ + 1));
  if (text == "length") return Value::integer(length());
  if (text == "revindex") return Value::integer(length() - index_);
  if (text == "revindex0") return Value::integer(length() - index_ - 1);
  if (text == "previtem") return item_at(index_ - 1).value_or(Value::undefined(name));
  if (text == "nextitem") return item_at(index_ + 1).value_or(Value::undefined(name));
  if (text == "depth") return Value::integer(depth_ + 1);
  if (text == "depth0") return Value::integer(depth_);
  return Value::undefined(name);
}

const Builtin* Loop::find_method(std::string_view name) {
  static constexpr Builtin methods[] = {{"changed", changed}, {"cycle", cycle}};
  return find_builtin(methods, name);
}

Value Loop::cycle(const Call& call) {
  if (call.positional.empty()) fault("'cycle' needs items");
  return call.positional[call.self.object<Loop>().index_ % call.positional.size()];
}

Value Loop::changed(const Call& call) {
  Loop& loop = call.self.object<Loop>();
  ListBuilder values(call.sandbox);
  for (const Value& value : call.positional) values.push(value);
  const Value previous = std::exchange(loop.last_changed_, values.finish());
  return Value::boolean(!equal(call.sandbox, previous, loop.last_changed_));
}

void Loop::drop_references() noexcept {
  Closure::drop_references();
  candidates_ = {};
  last_changed_ = {};
}

}  // namespace tenon::jinja
