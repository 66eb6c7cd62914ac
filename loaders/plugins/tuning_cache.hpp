#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "loaders/plugins/trial.hpp"

namespace tenon {

/// The cached results of trials, in a file each. A noisy one expires after an hour, and any other
/// after 30 days. A damaged file is a cache miss.
class TuningCache {
 public:
  /// `circumstances` is all that a result depends on, besides its entrants.
  explicit TuningCache(std::string circumstances);

  std::optional<TrialResult> find(std::string_view entrants) const;

  /// False if there is no cache folder that can be written.
  bool record(std::string_view entrants, const TrialResult& result) const;

 private:
  std::filesystem::path file_of(std::string_view entrants) const;

  std::string circumstances_;
  std::optional<std::filesystem::path> folder_;
};

}  // namespace tenon
