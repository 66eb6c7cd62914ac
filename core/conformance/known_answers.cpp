#include "core/conformance/known_answers.hpp"

#include <set>
#include <string>
#include <utility>

#include "core/conformance/sized_test.hpp"
#include "core/conformance/wrong_answer.hpp"

namespace tenon {
namespace {

using namespace conformance;

void run_test(const DeviceRef& device, const Topic& topic, const SizedTest& test) {
  const auto refusal = [&](const Error& error) {
    return fmt::format("{} fails the known-answer test of {} ({}): {}", device.name(), topic.op,
                       topic.variant, error.what());
  };
  try {
    run_sized_test(device, test, Random(0, topic.op + topic.variant));
  } catch (const WrongAnswer& wrong) {
    throw WrongAnswer("{}", refusal(wrong));
  } catch (const Error& error) {
    throw Error(error.kind(), refusal(error));
  }
}

void run_small_tests(const DeviceRef& device, std::span<const Topic> topics,
                     const std::function<void()>& announce) {
  SizeSearch search(device, topics, SizeSearch::Effort::probe);
  bool accepts_any = false;
  for (const Topic& topic : topics) {
    const std::optional<SizedTest>& test = search.small_test(topic);
    if (!test) continue;
    announce();
    run_test(device, topic, *test);
    accepts_any = true;
  }
  if (!accepts_any) {
    fail(ErrorKind::backend, "{} refuses every known-answer test, so nothing shows that it works",
         device.name());
  }
}

/// False if the device had no memory for one.
bool run_large_tests(const DeviceRef& device, std::span<const Topic> topics,
                     const std::function<void()>& announce) {
  SizeSearch search(device, topics, SizeSearch::Effort::probe);
  bool ran_all = true;
  for (const Topic& topic : topics) {
    for (const Reach& reach : topic.reaches) {
      for (const SizedTest& test : search.large_tests(topic, reach)) {
        announce();
        try {
          run_test(device, topic, test);
        } catch (const Error& error) {
          if (error.kind() != ErrorKind::out_of_memory) throw;
          ran_all = false;
        }
      }
    }
  }
  return ran_all;
}

}  // namespace

bool run_known_answer_tests(const DeviceRef& device, TestSizes sizes,
                            const std::function<void()>& before_each) {
  const std::vector<Topic> topics = all_topics();
  const std::function<void()> announce = before_each ? before_each : [] {};
  // The small tests go first, so that a fault at every size is not put down to a large one.
  run_small_tests(device, topics, announce);
  if (sizes == TestSizes::small) return true;

  // On a busy machine, a team would spend longer at its barriers than on the large tests.
  const Backend& backend = *device.backend;
  const auto on_one_thread = std::make_shared<Backend>(
      backend.table(), std::make_shared<ThreadPool>(1), Log(), backend.options());
  return run_large_tests({on_one_thread, device.index}, topics, announce);
}

bool probe_devices(const std::shared_ptr<Backend>& backend,
                   const std::function<void(uint32_t)>& before_each) {
  std::set<std::pair<std::string, std::string>> kinds;
  bool ran_all = true;
  for (uint32_t index = 0; index < backend->devices().size(); ++index) {
    const DeviceInfo& info = backend->devices()[index];
    const bool is_new = kinds.emplace(info.description, info.driver).second;
    const auto announce = [&] {
      if (before_each) before_each(index);
    };
    announce();
    ran_all &= run_known_answer_tests(
        {backend, index}, is_new ? TestSizes::small_and_real : TestSizes::small, announce);
  }
  return ran_all;
}

}  // namespace tenon
