#pragma once

#include <string>

#include "core/support/error.hpp"

namespace tenon {

/// A plugin ran, and its result breaks the contract. Unlike a call that fails, which a lack of
/// memory or a busy device can explain, this will happen again.
class WrongAnswer : public Error {
 public:
  template <class... Args>
  explicit WrongAnswer(fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::backend, fmt::vformat(format, fmt::make_format_args(args...))) {}
};

}  // namespace tenon
