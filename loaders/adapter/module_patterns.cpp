#include "loaders/adapter/module_patterns.hpp"

#include <array>
#include <new>

#include <nlohmann/json.hpp>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr size_t max_config_bytes = size_t{16} << 20;
constexpr size_t max_patterns = 16384;

/// The keys of one top-level object, in the order of the text, which a parsed object has lost.
std::vector<std::string> keys_in_order(const std::string& text, const std::string& setting) {
  std::vector<std::string> keys;
  bool inside = false;
  const auto note = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (event != Json::parse_event_t::key) return true;
    if (depth == 1) inside = value == setting;
    if (depth == 2 && inside) keys.push_back(value.get<std::string>());
    return true;
  };
  Json::parse(text, note).clear();  // The caller has read and checked the same file.
  return keys;
}

}  // namespace

ModulePatterns::ModulePatterns(const std::filesystem::path& config, const std::string& setting)
    : source_(fmt::format("{}: {}", config.string(), setting)) {
  for (std::string& key : keys_in_order(read_text_file(config, max_config_bytes), setting)) {
    if (patterns_.size() == max_patterns) {
      fail(ErrorKind::invalid_file, "{} has over {} keys", source_, max_patterns);
    }
    const std::string whole = fmt::format(R"((.*\.)?({})$)", key);
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                                     PCRE2_ANCHORED, &error, &offset, nullptr);
    if (code == nullptr) fail_pattern(key, error);
    patterns_.push_back({std::move(key), {code, pcre2_code_free}});
  }
}

std::optional<std::string_view> ModulePatterns::key_for(const std::string& module) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  for (const Pattern& pattern : patterns_) {
    const int status = pcre2_match(pattern.code.get(), reinterpret_cast<PCRE2_SPTR>(module.data()),
                                   module.size(), 0, 0, data.get(), nullptr);
    if (status >= 0) return pattern.key;
    if (status != PCRE2_ERROR_NOMATCH) fail_pattern(pattern.key, status);
  }
  return std::nullopt;
}

void ModulePatterns::fail_pattern(std::string_view key, int error) const {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  fail(ErrorKind::invalid_file, "{} has the key '{}', which fails as a regular expression: {}",
       source_, key, reinterpret_cast<const char*>(text.data()));
}

}  // namespace tenon
