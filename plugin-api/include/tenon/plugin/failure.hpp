#pragma once

#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>

#include <tenon/abi/base.h>

namespace tenon::plugin {

/// An exception that crosses the ABI as its own code.
class Failure : public std::runtime_error {
 public:
  Failure(tenon_code code, const std::string& text) : std::runtime_error(text), code_(code) {}

  tenon_code code() const noexcept { return code_; }

 private:
  tenon_code code_;
};

/// Declines a request, with a reason that `tenon explain` shows to the user.
[[noreturn]] inline void refuse(const std::string& reason) {
  throw Failure(TENON_CODE_UNSUPPORTED, reason);
}

/// Runs the body of an ABI call, and turns any exception into a code and a message.
template <class Body>
tenon_code guard(tenon_message* message, const Body& body) noexcept {
  const auto report = [message](tenon_code code, const char* text) {
    std::snprintf(message->text, sizeof message->text, "%s", text);
    return code;
  };
  try {
    body();
    return TENON_CODE_OK;
  } catch (const Failure& failure) {
    return report(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return report(TENON_CODE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(TENON_CODE_FAILED, error.what());
  } catch (...) {
    return report(TENON_CODE_FAILED, "an exception of unknown type");
  }
}

}  // namespace tenon::plugin
