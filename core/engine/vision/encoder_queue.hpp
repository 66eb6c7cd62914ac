#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/engine/vision/vision_encoder.hpp"
#include "core/support/error.hpp"

namespace tenon {

/// A picture's features, once they are done. Its encoding is given up if nobody holds this.
struct Features {
  std::atomic<bool> is_done = false;
  std::optional<Error> error;
  std::vector<float> rows;
  Reservation memory;
};

/// Runs a vision encoder on a thread of its own, which starts with the first picture, so that text
/// goes on meanwhile. It keeps the latest features (the encoder cache). Any thread may use it.
class EncoderQueue {
 public:
  explicit EncoderQueue(std::unique_ptr<VisionEncoder> encoder) : encoder_(std::move(encoder)) {}
  EncoderQueue(const EncoderQueue&) = delete;
  EncoderQueue& operator=(const EncoderQueue&) = delete;
  ~EncoderQueue();

  /// Requests with the same `scope` share features, done or not. One without a scope shares none.
  std::shared_ptr<const Features> request(std::shared_ptr<const Picture> picture, uint32_t adapter,
                                          const std::optional<Sha256>& scope);

  /// Waits a moment for a picture to be done. False if the encoder has not moved since the last
  /// call.
  bool await_progress();

  uint64_t encoded_pictures() const { return encoded_pictures_; }
  const VisionEncoder& encoder() const { return *encoder_; }

 private:
  struct Job {
    std::weak_ptr<Features> features;
    std::shared_ptr<const Picture> picture;
    uint32_t adapter = 0;
    std::optional<Sha256> key;
  };

  void serve();
  void run(const Job& job);
  Reservation reserve(uint64_t bytes);
  void keep(const std::shared_ptr<Features>& features);

  std::unique_ptr<VisionEncoder> encoder_;
  std::atomic<uint64_t> encoded_pictures_ = 0;
  std::atomic<bool> has_moved_ = false;
  std::atomic<bool> is_closing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::map<Sha256, std::weak_ptr<Features>> known_;
  std::list<std::shared_ptr<Features>> kept_;  ///< The most recently used first.
  std::thread thread_;
};

}  // namespace tenon
