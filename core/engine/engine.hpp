#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/engine/engine_core.hpp"

namespace tenon {

/// A model that serves requests from any number of threads, batched, on a thread of its own that
/// sleeps while there is no work.
class Engine {
 public:
  /// `draft` is a smaller model with the same tokens, whose guesses can make `model` quicker.
  explicit Engine(std::unique_ptr<Model> model, std::unique_ptr<Model> draft = nullptr,
                  Log log = {}, std::unique_ptr<VisionEncoder> encoder = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Cancels what is unfinished, and waits for its callbacks. Not to be called from a callback.
  ~Engine();

  /// Checks a request and queues it. If this throws, none of its callbacks is ever called.
  /// Callbacks may call it too.
  std::shared_ptr<Sequence> submit(Request request);

  /// As of the last step.
  EngineStats stats() const;

  /// For its description only: the engine's thread is the one that runs it.
  const Model& model() const { return *model_; }

 private:
  void serve();
  void check_room_for_job(uint64_t job, const std::shared_ptr<Sequence>& sequence);

  /// Blocks until the engine's thread has done it between two steps, or for ten seconds: that
  /// thread may be in a callback that waits for the caller.
  void give_back_spare_cache();

  /// Waits until there is work, and moves new requests to the scheduler. False once it is closing.
  bool take_arrivals();

  std::unique_ptr<Model> model_;
  std::unique_ptr<Model> draft_;
  std::unique_ptr<EncoderQueue> encoder_;
  EngineCore core_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::shared_ptr<Sequence>> arrivals_;
  std::map<uint64_t, std::weak_ptr<Sequence>> latest_of_job_;
  bool closing_ = false;
  bool must_give_back_ = false;
  std::condition_variable gave_back_;

  std::thread thread_;
};

}  // namespace tenon
