#include "host/server/base/log_writer.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <utility>

#include <sys/stat.h>
#include <unistd.h>

#include "core/support/thread.hpp"
#include "core/support/write_all.hpp"

namespace tenon::server {
namespace {

constexpr size_t max_queued_bytes = 4 << 20;
constexpr std::chrono::seconds flush_time{1};

bool is_regular_file(int descriptor) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

struct LogWriter::State {
  State(int output, DescribeLoss describe)
      : descriptor(output), describe_loss(std::move(describe)) {}

  void run() {
    std::unique_lock lock(mutex);
    const auto write_unlocked = [&](const std::string& line) {
      lock.unlock();
      const bool is_written = !write_all(descriptor, line);
      lock.lock();
      return is_written;
    };
    for (uint64_t reported = 0;;) {
      changed.wait(lock, [&] { return !queue.empty() || dropped > reported || is_closing; });
      if (!queue.empty()) {
        if (!write_unlocked(queue.front())) ++dropped;
        queued_bytes -= queue.front().size();
        queue.pop_front();
      } else if (dropped > reported) {
        const uint64_t lost = dropped - reported;
        reported = dropped;
        write_unlocked(describe_loss(lost));
      } else {
        break;
      }
    }
    is_flushed = true;
    changed.notify_all();
  }

  int descriptor;
  DescribeLoss describe_loss;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> queue;
  size_t queued_bytes = 0;
  uint64_t dropped = 0;
  bool is_closing = false;
  bool is_flushed = false;
};

LogWriter::LogWriter(int descriptor, DescribeLoss describe_loss)
    : state_(std::make_shared<State>(descriptor, std::move(describe_loss))) {
  if (is_regular_file(descriptor)) return;
  thread_ = start_background_thread([state = state_] { state->run(); });
}

LogWriter::~LogWriter() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(state_->mutex);
  state_->is_closing = true;
  state_->changed.notify_all();
  const bool has_ended =
      state_->changed.wait_for(lock, flush_time, [&] { return state_->is_flushed; });
  lock.unlock();
  has_ended ? thread_.join() : thread_.detach();
}

void LogWriter::write(std::string line) const {
  const std::scoped_lock lock(state_->mutex);
  if (!thread_.joinable()) {
    if (write_all(state_->descriptor, line)) ++state_->dropped;
  } else if (state_->queued_bytes >= max_queued_bytes) {
    ++state_->dropped;
  } else {
    const size_t size = line.size();
    state_->queue.push_back(std::move(line));
    state_->queued_bytes += size;
    state_->changed.notify_all();
  }
}

uint64_t LogWriter::dropped_lines() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->dropped;
}

}  // namespace tenon::server
