// The server's threads. All of its state belongs to the one that runs the loop, and so needs no
// lock. What is slow goes to workers, which hand their results back.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "host/server/base/fair_queue.hpp"

namespace boost::asio {
class io_context;
}

namespace tenon::server {

using Callback = std::function<void()>;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  /// Returns once no task, timer, socket or worker is pending.
  void run();

  /// From any thread.
  void post(Callback task);

  boost::asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

/// As a member, it makes callbacks that do nothing once their owner is gone.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  auto guard(auto callback) const {
    return [alive = std::weak_ptr(alive_), callback = std::move(callback)](auto&&... arguments) {
      if (!alive.expired()) callback(arguments...);
    };
  }

  /// Disarms the callbacks that were made so far.
  void renew() { alive_ = std::make_shared<bool>(); }

 private:
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

/// Runs one task later, unless it is set again, cleared or destroyed first.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  ~Timer();

  void set(Seconds delay, Callback task);
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Hears SIGTERM and SIGINT while it exists.
class Signals {
 public:
  Signals(EventLoop& loop, std::function<void(int signal)> on_signal);
  ~Signals();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Workers {
 public:
  /// Gets what the work threw, or null.
  using Then = std::function<void(const std::exception_ptr& failure)>;

  /// `trim` returns the heap's free memory to the system after each task, which is not quick.
  enum class Heap { keep, trim };

  /// `low` leaves most of a contended core to the engine's threads.
  enum class Priority { normal, low };

  Workers(EventLoop& loop, size_t threads, Priority priority = Priority::normal,
          Heap heap = Heap::keep);
  ~Workers();

  /// Work starts in a FairQueue's order. `then` runs on the loop, and both are destroyed there.
  void run(Callback work, Then then, WorkLabel label = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::server
