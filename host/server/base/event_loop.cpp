#include "host/server/base/event_loop.hpp"

#include <csignal>
#include <mutex>
#include <vector>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <sys/resource.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __APPLE__
#include <pthread/qos.h>
#endif

#include "core/support/thread.hpp"

namespace tenon::server {
namespace {

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/// Of the calling thread. Five steps of niceness make a third of the usual share of a core.
void lower_priority() {
#ifdef __APPLE__
  pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
#else
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);  // Linux keeps it by thread.
#endif
}

}  // namespace

namespace asio = boost::asio;
using boost::system::error_code;

EventLoop::EventLoop() : context_(std::make_unique<asio::io_context>(1)) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() { context_->run(); }
void EventLoop::post(Callback task) { asio::post(*context_, std::move(task)); }

struct Timer::State {
  explicit State(EventLoop& loop) : timer(loop.context()) {}

  asio::steady_timer timer;
  Lifetime lifetime;  ///< Cancelling cannot recall a wait that has just ended.
};

Timer::Timer(EventLoop& loop) : state_(std::make_unique<State>(loop)) {}
Timer::~Timer() = default;

void Timer::set(Seconds delay, Callback task) {
  state_->lifetime.renew();
  state_->timer.expires_after(std::chrono::ceil<Clock::duration>(delay));
  state_->timer.async_wait(
      state_->lifetime.guard([task = std::move(task)](const error_code&) { task(); }));
}

void Timer::clear() {
  state_->lifetime.renew();
  state_->timer.cancel();
}

struct Signals::State {
  State(EventLoop& loop, std::function<void(int)> callback)
      : signals(loop.context(), SIGTERM, SIGINT), on_signal(std::move(callback)) {}

  void listen() {
    signals.async_wait(lifetime.guard([this, callback = on_signal](const error_code&, int signal) {
      listen();
      callback(signal);
    }));
  }

  asio::signal_set signals;
  std::function<void(int)> on_signal;
  Lifetime lifetime;
};

Signals::Signals(EventLoop& loop, std::function<void(int)> on_signal)
    : state_(std::make_unique<State>(loop, std::move(on_signal))) {
  state_->listen();
}

Signals::~Signals() = default;

struct Workers::State {
  explicit State(EventLoop& home) : loop(home) {}

  ~State() {
    open.reset();
    for (std::thread& thread : threads) thread.join();
  }

  using WorkGuard = asio::executor_work_guard<asio::io_context::executor_type>;

  struct Pending {
    Callback work;
    Then then;
    WorkGuard loop;
  };

  void run_next() {
    std::unique_lock lock(mutex);
    Pending next = pending.pop();
    lock.unlock();
    std::exception_ptr failure;
    try {
      next.work();
    } catch (...) {
      failure = std::current_exception();
    }
    asio::post(loop.context(),
               [done = std::move(next), failure = std::move(failure)] { done.then(failure); });
  }

  EventLoop& loop;
  std::mutex mutex;
  FairQueue<Pending> pending;
  asio::io_context queue;  ///< Of calls to `run_next`, one for each that is pending.
  WorkGuard open{queue.get_executor()};
  std::vector<std::thread> threads;
};

Workers::Workers(EventLoop& loop, size_t threads, Priority priority, Heap heap)
    : state_(std::make_unique<State>(loop)) {
  state_->threads.reserve(threads);
  while (state_->threads.size() < threads) {
    state_->threads.push_back(start_background_thread([=, &queue = state_->queue] {
      if (priority == Priority::low) lower_priority();
      while (queue.run_one() > 0) {
        if (heap == Heap::trim) trim_heap();
      }
    }));
  }
}

Workers::~Workers() = default;

void Workers::run(Callback work, Then then, WorkLabel label) {
  const std::scoped_lock lock(state_->mutex);
  state_->pending.push(
      label, {std::move(work), std::move(then), asio::make_work_guard(state_->loop.context())});
  asio::post(state_->queue, [state = state_.get()] { state->run_next(); });
}

}  // namespace tenon::server
