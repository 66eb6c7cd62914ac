#include "core/engine/tasks/capture.hpp"

#include <utility>

namespace tenon {
namespace {

class CaptureTask final : public Task {
 public:
  explicit CaptureTask(CaptureOptions options) : options_(std::move(options)) {}

  TaskNeeds prepare(std::span<const TokenId> prompt, uint32_t /*vocabulary*/) override {
    prompt_size_ = static_cast<uint32_t>(prompt.size());
    return {.output = options_.output, .first_position = options_.last_only ? prompt_size_ - 1 : 0};
  }

  TaskResult consume(const OutputRow& row) override {
    if (row.position >= prompt_size_ || options_.on_row(row.position, row.values)) return {};
    return {.finish = FinishReason::stopped};
  }

 private:
  CaptureOptions options_;
  uint32_t prompt_size_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_capture_task(CaptureOptions options) {
  return std::make_unique<CaptureTask>(std::move(options));
}

}  // namespace tenon
