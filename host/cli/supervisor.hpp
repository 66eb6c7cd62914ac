#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tenon::cli {

/// The child's line to its supervisor.
class Reporter {
 public:
  explicit Reporter(int descriptor) : descriptor_(descriptor) {}

  /// Names the work that starts now, and gives it the full time again.
  void stage(std::string_view name) const;

  /// For the standard output, which the child itself cannot reach.
  void print(std::string_view text) const;

 private:
  int descriptor_;
};

/// How a child came to an end before its work did.
struct Accident {
  std::string stage;
  std::string what;  ///< "crashed (Segmentation fault)"
};

/// Runs code that may crash or hang in a child process, and throws any Error that it throws. It
/// forks, so call it while this process has one thread. `on_stage` runs in this process.
std::optional<Accident> supervise(const std::function<void(const Reporter&)>& work,
                                  std::chrono::seconds stage_limit,
                                  const std::function<void(std::string_view)>& on_stage);

}  // namespace tenon::cli
