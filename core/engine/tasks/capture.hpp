#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/engine/tasks/task.hpp"

namespace tenon {

struct CaptureOptions {
  std::string output;
  bool last_only = false;  ///< Only the prompt's last row, so that the prefix cache can serve.

  /// Returning false stops the request.
  std::function<bool(uint32_t position, std::span<const float> row)> on_row;
};

/// Hands out the prompt's rows of a named output as they are, such as its logits.
std::unique_ptr<Task> make_capture_task(CaptureOptions options);

}  // namespace tenon
