#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/text/jinja/syntax.hpp"

// The interpreter's state that values can refer to: scopes, macros and running loops.

namespace tenon::jinja {

/// The variables of the top level, of one pass of a loop, or of one call of a macro.
class Scope final : public Object {
 public:
  static std::shared_ptr<Scope> make(Sandbox& sandbox, std::shared_ptr<Scope> parent);

  /// Looks here and then outward. Null if the template has not set the variable.
  const Value* find(Sandbox& sandbox, Symbol symbol) const;
  void set(Sandbox& sandbox, Symbol symbol, Value value);

 private:
  void drop_references() noexcept override;

  std::shared_ptr<Scope> parent_;
  std::vector<std::pair<Symbol, Value>> variables_;
};

/// A statement that can be called, with the scope that it was reached in.
class Closure : public Object {
 public:
  const Statement* definition = nullptr;
  std::shared_ptr<Scope> scope;

 protected:
  void drop_references() noexcept override { scope.reset(); }
};

/// The `loop` variable. As in Jinja, an item meets the loop's condition only when it is needed, so
/// the condition sees what earlier passes did to a namespace.
class Loop final : public Closure {
 public:
  using Condition = std::function<bool(const Value& item)>;

  /// An empty `condition` accepts everything.
  void start(Value candidates, Condition condition, int depth);

  /// Moves to the next item, if there is one.
  std::optional<Value> advance();

  Value attribute(const Value& name);
  int depth() const { return depth_; }

  /// `loop.cycle` and `loop.changed`.
  static const Builtin* find_method(std::string_view name);

 private:
  void drop_references() noexcept override;

  /// The accepted item at `index`, if there is one.
  std::optional<Value> item_at(int64_t index);
  int64_t length();

  static Value cycle(const Call& call);
  static Value changed(const Call& call);

  Value candidates_;
  Condition condition_;
  size_t examined_ = 0;
  std::vector<size_t> accepted_;  ///< Positions among the candidates, if there is a condition.
  int64_t index_ = -1;
  int depth_ = 0;
  Value last_changed_;
};

}  // namespace tenon::jinja
