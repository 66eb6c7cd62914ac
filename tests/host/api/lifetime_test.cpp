#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <latch>
#include <thread>

#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

using namespace std::chrono_literals;

/// A request through the C API, with a count of each callback.
struct Watched {
  std::function<void(tenon_request*)> on_token = [](tenon_request*) {};
  std::function<void(tenon_request*)> on_finish = [](tenon_request*) {};
  std::atomic<int> tokens = 0;
  std::atomic<int> finishes = 0;
  std::atomic<int> releases = 0;
  tenon_request* request = nullptr;

  static Watched& of(void* user) { return *static_cast<Watched*>(user); }

  tenon_error* start(tenon_model* model, const Tokens& prompt = greeting) {
    tenon_callbacks callbacks{.size = sizeof callbacks, .user = this};
    callbacks.on_token = [](void* user, tenon_request* own, tenon_token, const char*, size_t) {
      ++of(user).tokens;
      of(user).on_token(own);
    };
    callbacks.on_finish = [](void* user, tenon_request* own, const tenon_result*,
                             const tenon_error*) {
      ++of(user).finishes;
      of(user).on_finish(own);
    };
    callbacks.release_user = [](void* user) { ++of(user).releases; };
    return tenon_generate(model, prompt.data(), prompt.size(), nullptr, &callbacks, &request);
  }

  bool is_released() const {
    return eventually([&] { return releases == 1; });
  }
};

/// Each test must leave no thread behind, though the last may take a moment to go.
class Lifetime : public ::testing::Test {
 protected:
  void SetUp() override {
    load();  // A sanitizer starts a thread of its own along with the program's first.
    threads_ = count_own("task");
  }
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return count_own("task") <= threads_; }));
  }

 private:
  size_t threads_ = 0;
};

TEST_F(Lifetime, AnotherThreadCancels) {
  const api::Model model = load(endless());
  Reply reply;
  const api::Request request = model.generate(greeting, {}, reply.callbacks());
  EXPECT_FALSE(request.wait_for(1ms));
  std::jthread([&] { request.cancel(); }).join();
  EXPECT_EQ(request.wait().reason, TENON_FINISH_CANCELLED);
  EXPECT_EQ(reply.result.reason, TENON_FINISH_CANCELLED);
  EXPECT_EQ(reply.result.generated_tokens, reply.tokens.size());
  request.cancel();
  EXPECT_TRUE(request.wait_for(0ms));
}

TEST_F(Lifetime, AQueuedRequestCanBeCancelled) {
  const api::Model model = load(endless(), {{"max_sequences", "1"}});
  const api::Request running = model.generate(greeting);
  const api::Request queued = model.generate(greeting);
  queued.cancel();
  EXPECT_EQ(queued.wait().generated_tokens, 0);
}

TEST_F(Lifetime, ACallbackThatThrowsCancelsAndTheWaiterGetsItsException) {
  const auto raise = [](api::Token, std::string_view) -> bool { throw std::range_error("ours"); };
  EXPECT_THROW(load(endless()).generate(greeting, {}, {.on_token = raise}).wait(),
               std::range_error);
}

TEST_F(Lifetime, ReleaseWaitsForTheRunningCallbackAndNoneFollows) {
  const api::Model model = load(endless());
  std::latch entered(1);
  std::atomic<bool> returned = false;
  Watched watched;
  watched.on_token = [&](tenon_request*) {
    if (watched.tokens > 1) return;
    entered.count_down();
    std::this_thread::sleep_for(20ms);
    returned = true;
  };
  ASSERT_EQ(watched.start(model.get()), nullptr);
  entered.wait();
  tenon_request_release(watched.request);
  EXPECT_TRUE(returned);
  EXPECT_EQ(watched.releases, 1);

  const int tokens = watched.tokens;
  generate(model, greeting, {.max_tokens = 4});
  EXPECT_EQ(watched.tokens, tokens);
  EXPECT_EQ(watched.finishes, 0);
}

TEST_F(Lifetime, ARefusedRequestCallsNothing) {
  Watched watched;
  EXPECT_TRUE(is_error(watched.start(load().get(), {}), TENON_ERROR_INVALID_ARGUMENT, "no tokens"));
  EXPECT_EQ(watched.request, nullptr);
  EXPECT_EQ(watched.finishes + watched.releases, 0);
}

TEST_F(Lifetime, ARequestOutlivesTheHandlesOfItsModelAndRuntime) {
  Reply reply;
  const api::Request request = load({.script = "abc"}).generate(greeting, {}, reply.callbacks());
  request.wait();
  EXPECT_EQ(reply.text(), "abc");
}

TEST_F(Lifetime, HandlesMayBeReleasedInAnyOrderInsideOrOutsideACallback) {
  const TinyModelFolder folder(endless());
  std::array order{0, 1, 2};
  do {
    for (const bool in_callback : {false, true}) {
      std::optional<api::Runtime> runtime(runtime_options());
      std::optional model = runtime->load_model(folder.path());
      Watched watched;
      const std::array<std::function<void()>, 3> releases{
          [&] { runtime.reset(); }, [&] { model.reset(); },
          [&] { tenon_request_release(watched.request); }};
      const auto release_all = [&](tenon_request*) {
        for (const int which : order) releases.at(which)();
      };
      if (in_callback) watched.on_token = release_all;
      ASSERT_EQ(watched.start(model->get()), nullptr);
      if (!in_callback) release_all(nullptr);
      ASSERT_TRUE(watched.is_released());
      EXPECT_EQ(watched.finishes, 0);
      EXPECT_TRUE(!in_callback || watched.tokens == 1);
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Lifetime, TheFinishCallbackMayReleaseItsRequestAndStartAnother) {
  const api::Model model = load({.script = "a"});
  Watched first;
  Watched second;
  first.on_finish = [&](tenon_request* own) {
    tenon_request_release(own);
    EXPECT_EQ(second.start(model.get()), nullptr);
  };
  second.on_finish = tenon_request_release;
  ASSERT_EQ(first.start(model.get()), nullptr);
  EXPECT_TRUE(first.is_released() && second.is_released());
  EXPECT_EQ(second.tokens, 1);
}

TEST_F(Lifetime, TwoModelsCallbacksMayReleaseEachOthersLastHandle) {
  std::array<Watched, 2> watched;
  std::barrier both_inside(2);
  for (const int own : {0, 1}) {
    watched.at(own).on_token = [&, own](tenon_request*) {
      both_inside.arrive_and_wait();
      tenon_request_release(watched.at(1 - own).request);
      both_inside.arrive_and_wait();
    };
    ASSERT_EQ(watched.at(own).start(load(endless()).get()), nullptr);
  }
  EXPECT_TRUE(watched[0].is_released() && watched[1].is_released());
}

TEST_F(Lifetime, BlockingCallsAreRefusedInsideACallback) {
  const api::Runtime runtime(runtime_options());
  const TinyModelFolder folder({.script = "a"});
  const api::Model model = runtime.load_model(folder.path());
  Watched watched;
  watched.on_token = [&](tenon_request* own) {
    const auto refused = TENON_ERROR_INVALID_ARGUMENT;
    EXPECT_TRUE(is_error(tenon_request_wait(own, TENON_WAIT_FOREVER, nullptr), refused, "blocks"));
    EXPECT_TRUE(throws([&] { runtime.load_model(folder.path()); }, refused, "blocks"));
    EXPECT_TRUE(throws([&] { runtime.list_plugins(); }, refused, "blocks"));
    tenon_request_release(own);
  };
  ASSERT_EQ(watched.start(model.get()), nullptr);
  EXPECT_TRUE(watched.is_released());
}

TEST_F(Lifetime, TheLogEndsWithItsRuntimeEvenIfReleasedWhileLoading) {
  const auto messages = std::make_shared<int>(0);
  std::optional<api::Runtime> runtime;
  {
    api::RuntimeOptions options = runtime_options({{"log_level", "info"}});
    options.on_log = [messages](tenon_log_level, std::string_view) { ++*messages; };
    runtime.emplace(options);
  }
  const auto release = [&](const tenon_progress&) {
    if (runtime) *messages = 0;
    runtime.reset();
    return true;
  };
  const TinyModelFolder folder({.script = "a"});
  const api::Model model = runtime->load_model(folder.path(), {.on_progress = release});
  EXPECT_EQ(*messages, 0) << "a load logs its end";
  EXPECT_EQ(messages.use_count(), 1);
  EXPECT_EQ(generate(model, greeting).text(), "a");
}

}  // namespace
}  // namespace tenon::testing
