#pragma once

#include <string>
#include <vector>

#include "core/runtime/backend.hpp"

namespace tenon {

/// What timing chose for a plugin or a group.
struct Tuning {
  struct Choice {
    std::string setting;  ///< "build", or an option.
    std::string value;
    std::string reason;
  };

  std::string plugin;      ///< The build to use.
  std::string outranks;    ///< A build of higher priority that lost to it, if any.
  BackendOptions options;  ///< Those whose defaults lost.
  std::vector<Choice> choices;
};

}  // namespace tenon
