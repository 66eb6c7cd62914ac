#include "core/conformance/known_answers.hpp"

#include <atomic>
#include <exception>
#include <mutex>
#include <new>
#include <string>

#include "core/conformance/sized_test.hpp"
#include "core/conformance/wrong_answer.hpp"

namespace tenon {
namespace {

using namespace conformance;

struct ProbeTest {
  const TestSuite* suite;
  SizedTest test;
  bool has_passed = false;
};

/// `condition` begins the message of a failure.
void run_test(const DeviceRef& device, const TestSuite& suite, const SizedTest& test,
              std::string_view condition = "") {
  const auto refusal = [&](const Error& error) {
    return fmt::format("{} fails the known-answer test of {} ({}): {}{}", device.name(), suite.op,
                       suite.variant, condition, error.what());
  };
  try {
    run_sized_test(device, test, Random(0, suite.op + suite.variant));
  } catch (const WrongAnswer& wrong) {
    throw WrongAnswer("{}", refusal(wrong));
  } catch (const Error& error) {
    throw Error(error.kind(), refusal(error));
  }
}

void run_small_tests(const DeviceRef& device, std::span<const TestSuite> suites,
                     const std::function<void()>& announce) {
  SizeSearch search(device, suites, SizeSearch::Effort::probe);
  bool accepts_any = false;
  for (const TestSuite& suite : suites) {
    const std::optional<SizedTest>& test = search.small_test(suite);
    if (!test) continue;
    announce();
    run_test(device, suite, *test);
    accepts_any = true;
  }
  if (!accepts_any) {
    fail(ErrorKind::backend, "{} refuses every known-answer test, so nothing shows that it works",
         device.name());
  }
}

/// Runs those that have not passed yet, in order. False if there was no memory for one.
bool run_in_order(const DeviceRef& device, std::span<const ProbeTest> tests,
                  const std::function<void()>& announce, std::string_view condition = "") {
  bool ran_all = true;
  for (const auto& [suite, test, has_passed] : tests) {
    if (has_passed) continue;
    announce();
    try {
      run_test(device, *suite, test, condition);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      ran_all = false;
    } catch (const std::bad_alloc&) {
      ran_all = false;
    }
  }
  return ran_all;
}

/// Another instance of the device's plugin, with one thread.
DeviceRef single_threaded(const DeviceRef& device) {
  const Backend& backend = *device.backend;
  return {std::make_shared<Backend>(backend.table(), std::make_shared<ThreadPool>(1), Log(),
                                    backend.options()),
          device.index};
}

/// Shares the tests among two instances of the plugin, each on a thread of its own, and marks those
/// that pass. It stops at a failure and leaves the verdict to run_in_order(), so that a refusal
/// never depends on timing, or on the memory that the other instance held.
void run_in_parallel(const DeviceRef& device, std::span<ProbeTest> tests,
                     const std::function<void()>& announce) {
  std::mutex mutex;
  std::atomic<size_t> next = 0;
  ThreadPool(2).run([&](const tenon_team& team) {
    try {
      const DeviceRef own = team.index == 0 ? device : single_threaded(device);
      for (size_t index = next++; index < tests.size(); index = next++) {
        {
          const std::scoped_lock lock(mutex);
          announce();
        }
        run_test(own, *tests[index].suite, tests[index].test);
        tests[index].has_passed = true;
      }
    } catch (const std::exception&) {
      next = tests.size();
    }
  });
}

bool run_large_tests(const DeviceRef& device, std::span<const TestSuite> suites,
                     const std::function<void()>& announce) {
  // On a busy machine, a team would spend longer at its barriers than on the large tests.
  const DeviceRef serial = single_threaded(device);
  SizeSearch search(serial, suites, SizeSearch::Effort::probe);
  std::vector<ProbeTest> tests;
  std::vector<ProbeTest> threaded_tests;
  const uint32_t threads = device.backend->threads().size();
  for (const TestSuite& suite : suites) {
    for (const SizeTarget& target : suite.targets) {
      const std::vector<SizedTest> sizes = search.large_tests(suite, target);
      for (const SizedTest& test : sizes) tests.push_back({&suite, test});
      // A few run again on the team, since threads may divide a full step wrongly.
      if (threads > 1 && target.axis == Axis::rows && !sizes.empty() &&
          search.is_first_of_family(suite)) {
        threaded_tests.push_back({&suite, sizes.front()});
      }
    }
  }
  if (threads > 1 && device.info().shares_host_memory()) run_in_parallel(serial, tests, announce);
  const bool ran_all = run_in_order(serial, tests, announce);
  return run_in_order(device, threaded_tests, announce, fmt::format("on {} threads, ", threads)) &&
         ran_all;
}

/// Opens a device by itself, so that a failure to do so is not put down to the first test.
void expect_to_open(const DeviceRef& device) {
  try {
    const Device opened(device);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::unsupported) throw UnsupportedDevice(error);
    throw;
  }
}

}  // namespace

bool run_known_answer_tests(const DeviceRef& device, TestSizes sizes,
                            const std::function<void()>& before_each) {
  const std::vector<TestSuite> suites = all_suites();
  const std::function<void()> announce = before_each ? before_each : [] {};
  // The small tests go first, so that a fault at every size is not put down to a large one.
  run_small_tests(device, suites, announce);
  return sizes == TestSizes::small || run_large_tests(device, suites, announce);
}

bool DeviceTester::test(uint32_t index, const std::function<void()>& before_each) {
  const DeviceRef device{backend_, index};
  if (before_each) before_each();
  expect_to_open(device);
  const std::pair kind(device.info().description, device.info().driver);
  const bool ran_all = run_known_answer_tests(
      device, passed_.contains(kind) ? TestSizes::small : TestSizes::small_and_real, before_each);
  if (ran_all) passed_.insert(kind);
  return ran_all;
}

}  // namespace tenon
