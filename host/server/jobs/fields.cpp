#include "host/server/jobs/fields.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "host/server/base/api_error.hpp"
#include "host/server/base/near_miss.hpp"

namespace tenon::server {
namespace {

Input read_prompt(const Field& field) {
  if (field.is_string()) return field.string();
  if (!field.is_array()) field.reject("a string, or an array of token ids");
  std::vector<api::Token> ids(field.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = field.item(i).integer(0, INT32_MAX);
  return ids;
}

std::vector<std::string> read_text_parts(const Field& field) {
  if (field.is_string()) return {field.string()};
  if (!field.is_array()) field.reject("a string, or an array of text parts");
  std::vector<std::string> parts(field.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = read_text_part(field.item(i));
  return parts;
}

/// Removes "x-anthropic-billing-header: KEY=VALUE; KEY=VALUE;" from the start, if it is there. A
/// proxy may have joined the next block to it with no line break, so it ends with its last pair.
bool remove_attribution(std::string& text) {
  constexpr std::string_view mark = "x-anthropic-billing-header:";
  if (!text.starts_with(mark)) return false;
  size_t at = mark.size();
  while ((at = text.find_first_not_of(" ;", at)) != std::string::npos) {
    const size_t end = text.find_first_of("; \r\n", at);
    if (std::string_view(text).substr(at, end - at).find('=') == std::string_view::npos) break;
    at = end;
  }
  text.erase(0, text.find_first_not_of("\r\n", at));
  return true;
}

}  // namespace

size_t read_choice(const Field& field, std::initializer_list<std::string_view> names) {
  const auto* found = field.is_string() ? std::ranges::find(names, field.string()) : names.end();
  if (found == names.end()) field.reject(fmt::format("one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

std::string read_optional_string(const Field& field) { return field ? field.string() : ""; }

void append_paragraph(std::string& text, std::string_view more) {
  text.append(text.empty() || more.empty() ? "" : "\n\n").append(more);
}

std::string read_text_part(const Field& field) {
  Members part(field);
  const Field type = part.take("type");
  const bool is_refusal = type.string() == "refusal";
  if (!is_refusal && type.string() != "text" && !type.string().ends_with("_text")) {
    refuse_value(type, "only text is supported here");
  }
  std::string text = part.take(is_refusal ? "refusal" : "text").string();
  part.ignore({"annotations", "cache_control", "citations", "logprobs", "parsed", "parsed_output",
               "prompt_cache_breakpoint"});
  part.finish();
  return text;
}

std::string read_text(const Field& field, std::string_view gap) {
  return fmt::to_string(fmt::join(read_text_parts(field), gap));
}

std::optional<std::string> read_system_text(const Field& field, std::string_view gap) {
  std::vector<std::string> parts = read_text_parts(field);
  if (!parts.empty() && remove_attribution(parts.front()) && parts.front().empty()) {
    parts.erase(parts.begin());
    if (parts.empty()) return std::nullopt;
  }
  return fmt::to_string(fmt::join(parts, gap));
}

std::vector<Input> read_prompts(const Field& field, size_t most) {
  if (!field.is_array() || field.size() == 0 || field.item(0).is_number()) {
    return {read_prompt(field)};
  }
  if (field.size() > most) field.reject(fmt::format("at most {} prompts", most));
  std::vector<Input> prompts(field.size());
  for (size_t i = 0; i < prompts.size(); ++i) prompts[i] = read_prompt(field.item(i));
  return prompts;
}

std::string read_schema(const Field& field) {
  if (!field.is_object()) field.reject("a JSON Schema object");
  return std::string(field.source());
}

void leave_out_tool(const Field& tool, std::initializer_list<std::string_view> served) {
  const Field type = tool.member("type");
  for (const std::string_view known : served) {
    if (!is_near_miss(type.string(), known)) continue;
    refuse_value(type, fmt::format("no tool has that type; did you mean {}?", known));
  }
  tool.report_as_ignored(type.string());
}

bool allows_direct_calls(const Field& allowed_callers) {
  if (!allowed_callers) return true;
  for (size_t i = 0; i < allowed_callers.size(); ++i) {
    if (allowed_callers.item(i).string() == "direct") return true;
  }
  allowed_callers.report_as_ignored();
  return false;
}

void refuse_value(const Field& field, std::string_view remedy) {
  throw ApiError(
      400, "unsupported_parameter",
      fmt::format("{} is {}, but {}", field.path(), quote(field.string().substr(0, 40)), remedy),
      field.path());
}

}  // namespace tenon::server
