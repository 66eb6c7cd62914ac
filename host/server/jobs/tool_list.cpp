#include "host/server/jobs/tool_list.hpp"

#include <utility>

#include "host/server/base/json.hpp"

namespace tenon::server {

void ToolList::add(Tool tool, bool redefines) {
  if (Tool* earlier = redefines ? find(tool.name) : nullptr) {
    *earlier = std::move(tool);
    return;
  }
  indices_[tool.name] = tools_.size();
  tools_.push_back(std::move(tool));
}

Tool* ToolList::find(const std::string& name) {
  const auto found = indices_.find(name);
  return found != indices_.end() ? &tools_[found->second] : nullptr;
}

std::string ToolList::json() const {
  std::string json;
  for (const Tool& tool : tools_) {
    if (!tool.is_offered) continue;
    json += json.empty() ? '[' : ',';
    json += R"({"type":"function","function":{"name":)" + quote(tool.name);
    if (!tool.description.empty()) json += R"(,"description":)" + quote(tool.description);
    if (!tool.parameters.empty()) json += R"(,"parameters":)" + tool.parameters;
    json += tool.is_strict ? R"(,"strict":true}})" : "}}";
  }
  return json.empty() ? json : json + ']';
}

}  // namespace tenon::server
