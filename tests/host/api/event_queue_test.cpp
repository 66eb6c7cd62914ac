#include <poll.h>

#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

/// One request's events up to its FINISH, copied out.
struct Polled {
  std::vector<tenon_event_kind> kinds;
  Tokens tokens;
  std::string text;
  std::string parts;
  std::vector<float> values;
  std::vector<tenon_logprob> best;
  api::Result result{};
  std::optional<api::Error> error;

  /// False after the last.
  bool add(const tenon_event& event) {
    kinds.push_back(event.kind);
    if (event.kind == TENON_EVENT_TOKEN) tokens.push_back(event.token);
    if (event.text != nullptr) (event.kind == TENON_EVENT_PART ? parts : text) += event.text;
    values.insert(values.end(), event.values, event.values + event.count);
    if (event.logprobs != nullptr) best.push_back(event.logprobs->top[0]);
    if (event.error != nullptr) error.emplace(event.error);
    if (event.result != nullptr) result = *event.result;
    return event.kind != TENON_EVENT_FINISH;
  }
};

Polled drain(const api::EventQueue& queue) {
  Polled polled;
  while (polled.add(queue.poll())) {
  }
  return polled;
}

bool is_readable(int fd, int timeout_ms = 0) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, timeout_ms) == 1;
}

const TinyModel says_ok{.script = "ok", .generation_config = R"({"do_sample": false})"};

TEST(EventQueue, GivesWhatTheCallbacksWouldInTheirOrder) {
  const api::Model model = load(says_ok);
  const api::ReplyFormat format = model.reply_format();
  const api::EventQueue queue(TENON_POLL_LOGPROBS);
  const api::Request request =
      model.generate(greeting, {.top_logprobs = 2, .format = format.get()}, queue.events());
  const Polled polled = drain(queue);
  EXPECT_EQ(polled.kinds,
            (std::vector<tenon_event_kind>{
                TENON_EVENT_START, TENON_EVENT_LOGPROBS, TENON_EVENT_PART, TENON_EVENT_TOKEN,
                TENON_EVENT_LOGPROBS, TENON_EVENT_PART, TENON_EVENT_TOKEN, TENON_EVENT_FINISH}));
  EXPECT_EQ(polled.tokens, generate(model, greeting).tokens);
  EXPECT_EQ(polled.text, "ok");
  EXPECT_EQ(polled.parts, "ok");
  EXPECT_EQ(polled.best.at(1).token, 'k');
  EXPECT_EQ(polled.result.reason, TENON_FINISH_END_TOKEN);
  EXPECT_FALSE(polled.error);
  EXPECT_EQ(request.wait().generated_tokens, polled.result.generated_tokens);
  EXPECT_EQ(queue.poll(0).kind, TENON_EVENT_NONE);
  EXPECT_EQ(queue.poll(5).kind, TENON_EVENT_NONE);
}

TEST(EventQueue, ServesManyRequestsAndModels) {
  const std::array models{load(says_ok), load(endless())};
  const api::EventQueue queue;
  std::array<Polled, 6> polled;
  std::vector<api::Request> requests;
  requests.reserve(polled.size());
  for (size_t i = 0; i < polled.size(); ++i) {
    requests.push_back(
        models[i % 2].generate(greeting, {.max_tokens = 5}, queue.events(&polled[i])));
  }
  for (size_t running = polled.size(); running > 0;) {
    const tenon_event event = queue.poll();
    if (!static_cast<Polled*>(event.user)->add(event)) --running;
  }
  for (size_t i = 0; i < polled.size(); ++i) EXPECT_EQ(polled[i].text, i % 2 == 0 ? "ok" : "ababa");
}

TEST(EventQueue, AFullOneHoldsTheModelBackAndLosesNothing) {
  const api::Model model = load();
  const Tokens ids(100, 'a');
  const api::EventQueue queue(TENON_POLL_LOGITS, 1);
  const api::Request request = model.logits(ids, queue.events());
  const Polled polled = drain(queue);
  EXPECT_FALSE(polled.error);
  EXPECT_EQ(polled.values, logits_of(model, ids));
}

TEST(EventQueue, ARequestThatNobodyPollsForIsCancelledAndTheOthersRunOn) {
  const api::Model model = load(endless());
  const api::EventQueue queue(0, 4096);
  const api::Request request = model.generate(greeting, {}, queue.events());
  EXPECT_EQ(request.wait().reason, TENON_FINISH_CANCELLED);
  EXPECT_EQ(generate(model, greeting, {.max_tokens = 3}).text(), "aba");

  const Polled polled = drain(queue);
  EXPECT_TRUE(polled.text.starts_with("abab"));
  EXPECT_LT(polled.kinds.size(), 4096 / sizeof(tenon_event));
  EXPECT_EQ(polled.result.reason, TENON_FINISH_FAILED);
  EXPECT_EQ(polled.error.value().kind(), TENON_ERROR_OUT_OF_MEMORY);

  const api::Request next = model.generate(greeting, {.max_tokens = 100}, queue.events());
  EXPECT_EQ(drain(queue).text.size(), 100);
}

TEST(EventQueue, ItsDescriptorIsReadableWhileEventsWait) {
  const api::Model model = load(says_ok);
  const size_t descriptors = count_own("fd");
  {
    const api::EventQueue queue;
    model.generate(greeting, {}, queue.events()).wait();
    const int fd = queue.fd();  // Made only now, and released requests leave their events.
    Polled polled;
    while (is_readable(fd)) polled.add(queue.poll(0));
    EXPECT_EQ(polled.kinds.size(), 4);
    EXPECT_EQ(polled.kinds.back(), TENON_EVENT_FINISH);

    const api::Request request = model.generate(greeting, {}, queue.events());
    EXPECT_TRUE(is_readable(queue.fd(), 60'000));
    EXPECT_EQ(drain(queue).text, "ok");
    EXPECT_FALSE(is_readable(fd));
  }
  EXPECT_EQ(count_own("fd"), descriptors);
}

TEST(EventQueue, MayBeReleasedBeforeItsRequests) {
  const api::Model model = load(endless());
  std::optional<api::EventQueue> queue(std::in_place, 0, 1);
  const api::Request request = model.generate(greeting, {.max_tokens = 50}, queue->events());
  EXPECT_EQ(queue->poll().kind, TENON_EVENT_START);
  queue.reset();
  EXPECT_EQ(request.wait().generated_tokens, 50);
}

TEST(EventQueue, ReportsACancellation) {
  const api::Model model = load(endless());
  const api::EventQueue queue;
  const api::Request request = model.generate(greeting, {}, queue.events());
  request.cancel();
  const Polled polled = drain(queue);
  EXPECT_EQ(polled.result.reason, TENON_FINISH_CANCELLED);
  EXPECT_FALSE(polled.error);
}

TEST(EventQueue, RefusesMisuse) {
  const api::Model model = load(says_ok);
  const api::EventQueue queue;
  const auto refused = [](const std::function<void()>& action, std::string_view fragment) {
    return throws(action, TENON_ERROR_INVALID_ARGUMENT, fragment);
  };
  api::Callbacks both = queue.events();
  both.on_start = [] { return true; };
  EXPECT_TRUE(refused([&] { model.generate(greeting, {}, both).wait(); }, "not both"));
  EXPECT_TRUE(refused([&] { model.generate({}, {}, queue.events()).wait(); }, "prompt"));
  EXPECT_TRUE(refused([&] { queue.poll(-2); }, "timeout_ms"));
  EXPECT_TRUE(throws([] { api::EventQueue(4).fd(); }, TENON_ERROR_UNSUPPORTED, "0x4"));

  const auto on_start = [&] {
    EXPECT_EQ(queue.poll(0).kind, TENON_EVENT_NONE) << "a refused request leaves no event";
    EXPECT_TRUE(refused([&] { queue.poll(1); }, "from a callback"));
    return true;
  };
  model.generate(greeting, {}, {.on_start = on_start}).wait();
}

}  // namespace
}  // namespace tenon::testing
