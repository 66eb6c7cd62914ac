#include "core/engine/engine.hpp"

#include <cfenv>
#include <chrono>
#include <utility>

#include "core/support/thread.hpp"

namespace tenon {

Engine::Engine(std::unique_ptr<Model> model, std::unique_ptr<Model> draft, Log log,
               std::unique_ptr<VisionEncoder> encoder)
    : model_(std::move(model)),
      draft_(std::move(draft)),
      encoder_(encoder ? std::make_unique<EncoderQueue>(std::move(encoder)) : nullptr),
      core_(*model_, draft_.get(), std::move(log), encoder_.get()),
      thread_(start_background_thread([this] { serve(); })) {
  if (model_->account()) model_->account()->add_borrower(this, [this] { give_back_spare_cache(); });
}

Engine::~Engine() {
  if (model_->account()) model_->account()->remove_borrower(this);
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::shared_ptr<Sequence> Engine::submit(Request request) {
  const uint64_t job = request.owner.job;
  auto sequence = std::make_shared<Sequence>(std::move(request), *model_);
  const std::lock_guard lock(mutex_);
  if (closing_) fail(ErrorKind::cancelled, "the model is being unloaded");
  if (job != 0) check_room_for_job(job, sequence);
  arrivals_.push_back(sequence);
  wake_.notify_one();
  return sequence;
}

/// A job of many small sequences is a large request, and must leave the memory that is kept for
/// small ones. So a further sequence is refused unless a large reservation would succeed.
void Engine::check_room_for_job(uint64_t job, const std::shared_ptr<Sequence>& sequence) {
  constexpr uint64_t large_bytes = 1 << 20;
  std::erase_if(latest_of_job_, [](const auto& entry) { return entry.second.expired(); });
  if (latest_of_job_.insert_or_assign(job, sequence).second) return;
  Reservation(model_->account(), MemoryUse::requests)
      .resize(large_bytes, "a further choice or input");
}

EngineStats Engine::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = core_.stats();
  stats.waiting += static_cast<uint32_t>(arrivals_.size());
  return stats;
}

void Engine::give_back_spare_cache() {
  if (!model_->has_spare_cache()) return;
  std::unique_lock lock(mutex_);
  must_give_back_ = true;
  wake_.notify_one();
  gave_back_.wait_for(lock, std::chrono::seconds(10), [this] { return !must_give_back_; });
}

void Engine::serve() {
  // A thread inherits its maker's rounding mode, and sampling must not depend on that.
  std::fesetenv(FE_DFL_ENV);
  while (take_arrivals()) core_.step();
  core_.cancel_all();
}

bool Engine::take_arrivals() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock,
             [this] { return closing_ || must_give_back_ || !arrivals_.empty() || !core_.idle(); });
  if (must_give_back_) {
    lock.unlock();
    core_.give_back_spare_cache();
    lock.lock();
    must_give_back_ = false;
    gave_back_.notify_all();
  }
  std::erase_if(arrivals_, [this](const auto& sequence) { return core_.add(sequence); });
  return !closing_;
}

}  // namespace tenon
