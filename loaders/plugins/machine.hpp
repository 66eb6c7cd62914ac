#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// The processor that this process runs on.
struct Machine {
  struct Feature {
    std::string_view name;  ///< As in /proc/cpuinfo.
    bool usable = false;    ///< The CPU has it, and the operating system saves its registers.
  };

  std::string_view architecture;
  std::string model;  ///< Tells kinds of CPU apart. Not for people.
  std::vector<Feature> features;

  /// Why the plugin's instructions would not run here, or "" if they would.
  std::string refusal(const Manifest& manifest) const;
};

Machine this_machine();

}  // namespace tenon
