#pragma once

#include <string>
#include <unordered_map>
#include <vector>

namespace tenon::server {

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  ///< A JSON Schema, or empty.
  bool is_strict = false;
  bool is_offered = true;
};

/// A request's tools. Its history may add, redefine or withdraw some.
class ToolList {
 public:
  /// A repeated name is kept, for libtenon to refuse, unless `redefines`.
  void add(Tool tool, bool redefines = false);

  /// Null if there is none.
  Tool* find(const std::string& name);

  /// Those that are offered, in OpenAI's shape. Empty if there are none.
  std::string json() const;

 private:
  std::vector<Tool> tools_;
  std::unordered_map<std::string, size_t> indices_;
};

}  // namespace tenon::server
