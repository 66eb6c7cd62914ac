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

}  // namespace

bool run_known_answer_tests(const DeviceRef& device, TestSizes sizes,
                            const std::function<void()>& before_each) {
  const std::vector<Topic> topics = all_topics();
  SizeSearch search(device, topics, SizeSearch::Effort::probe);
  const auto run = [&](const Topic& topic, const SizedTest& test) {
    if (before_each) before_each();
    run_test(device, topic, test);
  };

  // The small tests go first, so that a fault at every size is not put down to a large one.
  bool accepts_any = false;
  for (const Topic& topic : topics) {
    const std::optional<SizedTest>& test = search.small_test(topic);
    if (test) run(topic, *test);
    accepts_any |= test.has_value();
  }
  if (!accepts_any) {
    fail(ErrorKind::backend, "{} refuses every known-answer test, so nothing shows that it works",
         device.name());
  }
  if (sizes == TestSizes::small) return true;
  bool ran_all = true;
  for (const Topic& topic : topics) {
    for (const Reach& reach : topic.reaches) {
      for (const SizedTest& test : search.large_tests(topic, reach)) {
        try {
          run(topic, test);
        } catch (const Error& error) {
          if (error.kind() != ErrorKind::out_of_memory) throw;
          ran_all = false;
        }
      }
    }
  }
  return ran_all;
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
