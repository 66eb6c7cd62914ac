#include "core/engine/vision/encoder_queue.hpp"

#include <algorithm>
#include <cfenv>
#include <utility>

#include "core/support/thread.hpp"

namespace tenon {
namespace {

/// The encoder cache takes this much, or this part of the budget. It always has the last picture.
constexpr uint64_t most_kept_bytes = uint64_t{512} << 20;
constexpr uint64_t kept_budget_part = 32;

/// A new request waits this long at most, if all others are waiting for pictures.
constexpr std::chrono::milliseconds longest_wait{2};

}  // namespace

EncoderQueue::~EncoderQueue() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

std::shared_ptr<const Features> EncoderQueue::request(std::shared_ptr<const Picture> picture,
                                                      uint32_t adapter,
                                                      const std::optional<Sha256>& scope) {
  Job job{.picture = std::move(picture), .adapter = encoder_->is_changed_by(adapter) ? adapter : 0};
  const std::scoped_lock lock(mutex_);
  if (scope) {
    Hasher hasher;
    hasher.add(std::span(*scope));
    hasher.add(std::span(job.picture->hash));
    hasher.add(job.adapter);
    job.key = hasher.finish();
    if (const auto known = known_[*job.key].lock()) {
      if (known->is_done) keep(known);
      return known;
    }
  }
  if (!thread_.joinable()) thread_ = start_background_thread([this] { serve(); });
  const auto features = std::make_shared<Features>();
  job.features = features;
  jobs_.push_back(job);
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  if (job.key) known_[*job.key] = features;
  changed_.notify_all();
  return features;
}

bool EncoderQueue::await_progress() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest_wait);
  return has_moved_.exchange(false);
}

void EncoderQueue::serve() {
  std::fesetenv(FE_DFL_ENV);  // A thread inherits its maker's rounding mode.
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_closing_ || !jobs_.empty(); });
    if (is_closing_) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    run(job);
    lock.lock();
    changed_.notify_all();
  }
}

void EncoderQueue::run(const Job& job) {
  const auto heartbeat = [&] {
    has_moved_ = true;
    if (is_closing_ || job.features.expired())
      fail(ErrorKind::cancelled, "the image is not wanted");
  };
  Reservation memory;
  std::vector<float> rows;
  std::optional<Error> error;
  try {
    heartbeat();
    memory = reserve(job.picture->rows * encoder_->feature_columns() * sizeof(float));
    rows = encoder_->encode(*job.picture, job.adapter, heartbeat);
    ++encoded_pictures_;
  } catch (...) {
    error = current_error();
  }
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Features> features = job.features.lock();
  if (!features) return;
  features->error = std::move(error);
  features->rows = std::move(rows);
  features->memory = std::move(memory);
  if (job.key && features->error) known_.erase(*job.key);
  if (job.key && !features->error) keep(features);
  features->is_done = true;
}

/// The cache gives way to a picture that is wanted now.
Reservation EncoderQueue::reserve(uint64_t bytes) {
  try {
    return encoder_->reserve(bytes, "an image");
  } catch (const Error&) {
    const std::scoped_lock lock(mutex_);
    kept_.clear();
  }
  return encoder_->reserve(bytes, "an image");
}

void EncoderQueue::keep(const std::shared_ptr<Features>& features) try {
  kept_.remove(features);
  kept_.push_front(features);
  const uint64_t most = std::min(most_kept_bytes, encoder_->memory_budget() / kept_budget_part);
  uint64_t bytes = 0;
  kept_.remove_if([&](const std::shared_ptr<Features>& each) {
    bytes += each->rows.size() * sizeof(float);
    return bytes > most && each != features;
  });
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is only not kept.
}

}  // namespace tenon
