#pragma once

#include <stdexcept>
#include <string>

// The emulator is one library, so that the stand-in drivers and the tests see one machine.
#pragma GCC visibility push(default)
namespace tenon::emulator {

/// CUDA and HIP agree on these numbers.
enum class Code {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  no_device = 100,
  invalid_image = 200,
  invalid_context = 201,
  no_binary = 209,
  not_found = 500,
  illegal_address = 700,
  out_of_resources = 701,
  launch_failed = 719,
};

struct Fault : std::runtime_error {
  Fault(Code what, const std::string& text) : std::runtime_error(text), code(what) {}

  Code code;
};

inline void require(bool holds, const char* rule, Code code = Code::invalid_value) {
  if (!holds) throw Fault(code, rule);
}

}  // namespace tenon::emulator
#pragma GCC visibility pop
