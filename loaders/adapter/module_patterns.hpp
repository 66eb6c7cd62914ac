#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace tenon {

/// The keys of PEFT's `rank_pattern` or `alpha_pattern`. Each is a regular expression for the last
/// parts of a module's name.
class ModulePatterns {
 public:
  /// `setting` must be an object in that file, if it is there.
  ModulePatterns(const std::filesystem::path& config, const std::string& setting);

  /// The first key, in the file's order, that matches.
  std::optional<std::string_view> key_for(const std::string& module) const;

 private:
  struct Pattern {
    std::string key;
    std::shared_ptr<pcre2_real_code_8> code;
  };

  [[noreturn]] void fail_pattern(std::string_view key, int error) const;

  std::string source_;
  std::vector<Pattern> patterns_;
};

}  // namespace tenon
