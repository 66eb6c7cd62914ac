#include "loaders/files/json_file.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/json_outline.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

std::string position(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // 0 when there is none.
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1,
                     before.size() - line_start + 1);
}

/// The library's message, without its error number, position and copy of the input.
std::string_view cause(const nlohmann::json::exception& error) {
  std::string_view text = error.what();
  for (const std::string_view lead : {"] ", ": "}) {
    if (const size_t at = text.find(lead); at != std::string_view::npos) {
      text.remove_prefix(at + lead.size());
    }
  }
  constexpr size_t max_length = 160;
  return text.substr(0, std::min(text.find("; last read"), max_length));
}

/// Python writes a bare `Infinity`, which is no JSON. This gives it transformers' spelling.
std::string with_infinity_as_json(std::string text) {
  constexpr std::string_view bare = "Infinity";
  constexpr std::string_view spelled = R"({"__float__": "Infinity"})";
  if (text.find(bare) == std::string::npos) return text;
  std::string made;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size();) {
    const bool is_bare = !is_in_string && std::string_view(text).substr(at).starts_with(bare);
    const size_t size = is_bare ? bare.size() : text[at] == '\\' ? 2 : 1;
    if (text[at] == '"') is_in_string = !is_in_string;
    made += is_bare ? spelled : std::string_view(text).substr(at, size);
    at += size;
  }
  return made;
}

}  // namespace

nlohmann::json parse_json(std::string_view text, std::string_view source) {
  if (const auto fault = check_json_outline(text)) {
    fail(ErrorKind::invalid_file, "{}, {}: the JSON {}", source, position(text, fault->offset),
         fault->problem);
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) {
      fail(ErrorKind::invalid_file, "{} is cut off: its JSON ends early, at {}; download it again",
           source, position(text, text.size()));
    }
    fail(ErrorKind::invalid_file, "{}, {}: not valid JSON: {}", source,
         position(text, error.byte - 1), cause(error));
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::invalid_file, "{}: not valid JSON: {}", source, cause(error));
  }
}

nlohmann::json read_json_file(const std::filesystem::path& path, size_t max_bytes) {
  nlohmann::json value =
      parse_json(with_infinity_as_json(read_text_file(path, max_bytes)), path.string());
  if (!value.is_object()) {
    fail(ErrorKind::invalid_file, "{} must hold a JSON object, but holds a JSON {}", path.string(),
         value.type_name());
  }
  return value;
}

nlohmann::json read_own_json_file(const std::filesystem::path& path, std::string_view format,
                                  std::string_view what, std::string_view maker) {
  nlohmann::json value = read_json_file(path);
  const auto field = value.find("format");
  const std::string found = field != value.end() && field->is_string() ? *field : "";
  if (found == format) return value;
  if (found.starts_with(format.substr(0, format.find('/') + 1))) {
    fail(ErrorKind::unsupported,
         "{} has the format {:.40}, but this release reads {}; update Tenon", path.string(), found,
         format);
  }
  fail(ErrorKind::invalid_file, "{} is not {}: its format is not \"{}\"; `{}` makes one",
       path.string(), what, format, maker);
}

}  // namespace tenon
