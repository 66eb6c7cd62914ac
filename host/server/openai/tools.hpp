#pragma once

#include <map>
#include <string>

#include "host/server/base/members.hpp"
#include "host/server/jobs/tool_list.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server::openai {

/// What a writer needs to spell a call as its tool was declared.
struct ToolOrigin {
  std::string space;  ///< Its namespace, or empty.
  bool is_custom = false;
};

/// By the name that the model sees, which in a namespace is "NAMESPACE.NAME".
using ToolOrigins = std::map<std::string, ToolOrigin>;

/// The `name` of an object, after its `namespace` if it has one.
std::string read_tool_name(Members& object);

/// Reads the tools of a chat or a response, and the choice among them.
class ToolReader {
 public:
  /// Chats nest a tool's fields under its type's name: {"type": "function", "function": {...}}.
  enum class Layout { nested, flat };

  explicit ToolReader(Layout layout) : layout_(layout) {}

  /// An array, which may be absent. If `redefines`, each replaces an earlier one of its name.
  void read(const Field& tools, bool redefines = false);

  /// Gives `reply` the tools so far, with `tool_choice` and `parallel_tool_calls`.
  void read_choice_into(Members& body, api::ReplyOptions& reply) const;

  const ToolOrigins& origins() const { return origins_; }
  bool has_grammar() const { return has_grammar_; }

 private:
  struct Scope {
    std::string space;
    std::string description;
    bool redefines = false;
  };

  void read_tool(const Field& field, const Scope& scope);
  void read_namespace(const Field& field, bool redefines);
  void read_definition(Members& definition, bool is_custom, const Scope& scope);
  std::string describe_format(const Field& field);
  void read_allowed_tools(const Field& field, api::ReplyOptions& reply) const;

  Layout layout_;
  ToolList tools_;
  ToolOrigins origins_;
  size_t repeated_bytes_ = 0;
  bool has_grammar_ = false;
};

}  // namespace tenon::server::openai
