#pragma once

#include <functional>

#include "host/cli/console.hpp"

namespace tenon::cli {

struct Invocation {
  Verbosity verbosity = Verbosity::normal;
  std::function<void(Console&)> command;  ///< For --help and --version, it prints them.
};

/// Fails as `invalid_argument` on bad usage.
Invocation parse_arguments(int argc, const char* const* argv);

}  // namespace tenon::cli
