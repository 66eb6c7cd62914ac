#include "core/conformance/kit.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/conformance/compare.hpp"
#include "core/conformance/fixture.hpp"
#include "core/conformance/float_mode.hpp"
#include "core/conformance/resized_host.hpp"
#include "core/conformance/sized_test.hpp"
#include "core/conformance/unknowns.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace conformance {
namespace {

using Verdict = CaseResult::Verdict;

constexpr std::string_view batch_dependence = "its bits depend on the batch size: ";
constexpr std::string_view chunk_dependence =
    "its bits depend on the batch size, or on where a sequence is cut into steps: ";

/// Whether `name` is `path`, or lies below it.
bool is_within(std::string_view name, std::string_view path) {
  return path.empty() || name == path || (name.starts_with(path) && name[path.size()] == '/');
}

/// Its workers inherit the mode of the thread that starts them.
std::shared_ptr<ThreadPool> pool_in_odd_float_mode() {
  const SavedFloatMode saved;
  enter_odd_float_mode();
  return std::make_shared<ThreadPool>(2);
}

/// Why the scenario is skipped for the plugin under test, or nothing if it is to run.
std::optional<std::string> skip_reason(const Scenario& scenario, const Harness& harness) {
  bool runs_a_node = false;
  for (size_t node = 0; node < scenario.graph.nodes().size(); ++node) {
    runs_a_node |= harness.precisions()[node].has_value();
    if (scenario.exceeds_f16 && harness.precisions()[node] == Precision::f16) {
      return "it computes in f16, which cannot hold these inputs";
    }
  }
  const bool takes_part = scenario.is_fused ? runs_a_node : harness.refusal().empty();
  return takes_part ? std::nullopt : std::optional(harness.refusal());
}

class Kit {
 public:
  Kit(const tenon_backend& plugin, const tenon_backend& reference, const KitOptions& options,
      const Log& log)
      : plugin_(plugin),
        options_(options),
        log_(log),
        filter_(options.filter.substr(0, options.filter.find_last_not_of('/') + 1)),
        reference_{std::make_shared<Backend>(reference, one_thread_, log)},
        subject_(start(one_thread_)),
        on_two_threads_(start(std::make_shared<ThreadPool>(2))),
        on_five_threads_(start(std::make_shared<ThreadPool>(5))),
        in_odd_mode_(start(pool_in_odd_float_mode())),
        shorter_(plugin, StructSizes::shorter, one_thread_, log, options.plugin_options),
        longer_(plugin, StructSizes::longer, one_thread_, log, options.plugin_options) {}

  KitReport run() && {
    FixtureRegistry registry;
    add_matrix_fixtures(registry);
    add_rowwise_fixtures(registry);
    add_run_fixtures(registry);
    add_argmax_fixtures(registry);
    add_attention_fixtures(registry);
    add_latent_fixtures(registry);
    add_adapter_fixtures(registry);
    add_expert_fixtures(registry);
    add_recurrence_fixtures(registry);
    add_fused_fixtures(registry);
    add_hybrid_fixtures(registry);
    for (const Fixture& fixture : registry.fixtures) try_fixture(fixture);
    check_real_sizes();
    check("abi/unknown_option", [&] { expect_unknown_option_refused(); });
    if (report_.cases.empty()) {
      fail(ErrorKind::invalid_argument,
           "no case is called '{}': give a name such as 'linear/q4_k/ragged/accuracy', or its "
           "first parts",
           options_.filter);
    }
    return std::move(report_);
  }

 private:
  /// A scenario that the subject has run in one step, on one thread.
  struct Baseline {
    const Fixture& fixture;
    const Scenario& scenario;
    Harness::Precisions precisions;
    Values values;
    bool depends_on_batch = false;  ///< If so, later checks keep the baseline's single step.

    std::string_view batch_cause() const {
      return scenario.graph.pools().empty() ? batch_dependence : chunk_dependence;
    }
  };

  DeviceRef start(std::shared_ptr<ThreadPool> threads) const {
    auto backend =
        std::make_shared<Backend>(plugin_, std::move(threads), log_, options_.plugin_options);
    if (options_.device >= backend->devices().size()) {
      fail(ErrorKind::invalid_argument, "{} has no device {}: it has {}, numbered from 0",
           backend->name(), options_.device, backend->devices().size());
    }
    return {std::move(backend), options_.device};
  }

  void announce(const std::string& name) const {
    if (options_.on_start) options_.on_start(name);
  }

  void record(const std::string& name, Verdict outcome, std::string detail = {}) {
    report_.cases.push_back({name, name.substr(0, name.find('/')), outcome, std::move(detail)});
  }

  void check(const std::string& name, const std::function<void()>& body) {
    if (!is_within(name, filter_)) return;
    announce(name);
    try {
      const SavedFloatMode saved;
      body();
      record(name, Verdict::passed);
    } catch (const Error& error) {
      record(name, Verdict::failed, error.what());
    }
  }

  Values run_on(const DeviceRef& device, const Scenario& scenario, const Schedule& schedule) const {
    Harness harness(scenario.graph, limits_for(scenario, schedule), device, reference_);
    harness.load(scenario.graph.weights());
    return harness.run(scenario, schedule);
  }

  Values rerun(const Baseline& baseline, const DeviceRef& device, const Schedule& schedule,
               StructSizes sizes = StructSizes::same) const {
    const Scenario& scenario = baseline.scenario;
    Harness harness(scenario.graph, limits_for(scenario, schedule), device, reference_, sizes);
    if (harness.precisions() != baseline.precisions) {
      fail(ErrorKind::backend, "it now refuses a node, or gives it another precision class ({})",
           harness.refusal().empty() ? "it gave no reason" : harness.refusal());
    }
    harness.load(scenario.graph.weights());
    return harness.run(scenario, schedule);
  }

  /// For a schedule that differs from the baseline's only in its steps.
  void expect_batch_invariant(Baseline& baseline, const Schedule& schedule) const {
    const Values actual = rerun(baseline, subject_, schedule);
    baseline.depends_on_batch |=
        find_mismatch(baseline.scenario, schedule, actual, baseline.values).has_value();
    expect_same_bits(baseline.scenario, schedule, actual, baseline.values, baseline.batch_cause());
  }

  /// Most checks also cut the rows into other steps. So before one blames threads or pages for a
  /// mismatch, a control run shows whether those steps alone cause it.
  void expect_baseline(Baseline& baseline, const DeviceRef& device, const Schedule& schedule,
                       StructSizes sizes = StructSizes::same) const {
    const Scenario& scenario = baseline.scenario;
    const Values actual = rerun(baseline, device, schedule, sizes);
    if (!find_mismatch(scenario, schedule, actual, baseline.values)) return;
    uint32_t rows = 0;
    for (const Schedule::Step& step : schedule.steps) {
      for (const Schedule::Piece& piece : step) rows += piece.rows;
    }
    // Steps that skip the rows of a shared page cannot run on plain pages.
    if (schedule.steps.size() > 1 && rows == scenario.rows()) {
      expect_batch_invariant(baseline, on_plain_pages(scenario, schedule));
    }
    expect_same_bits(scenario, schedule, actual, baseline.values);
  }

  /// The probe's tests at real sizes, for every variant. Their answers are built in.
  void check_real_sizes() {
    const std::vector<TestSuite> suites = all_suites();
    std::optional<SizeSearch> search;
    for (const TestSuite& suite : suites) {
      for (const SizeTarget& target : suite.targets) {
        const std::string name =
            fmt::format("{}/{}/{}", suite.op, suite.variant, name_of(target.axis));
        bool is_refused = false;
        check(name, [&] {
          if (!search) search.emplace(on_two_threads_, suites, SizeSearch::Effort::kit);
          const std::vector<SizedTest> tests = search->large_tests(suite, target);
          is_refused = tests.empty();
          for (const SizedTest& test : tests) {
            run_sized_test(on_two_threads_, test, Random(options_.seed, name));
          }
        });
        if (!is_refused) continue;
        report_.cases.back().outcome = Verdict::refused;
        report_.cases.back().detail = search->refusal(suite);
      }
    }
  }

  /// Every check needs the baseline run, so a failure of that is reported whatever the filter.
  void try_fixture(const Fixture& fixture) {
    if (!is_within(fixture.name, filter_) && !is_within(filter_, fixture.name)) return;
    Random random(options_.seed, fixture.name);
    const Scenario scenario = fixture.make(random);
    const Schedule schedule = in_one_step(scenario);
    const std::string first = fixture.name + "/outputs";
    Baseline baseline{fixture, scenario};
    std::optional<Harness> harness;
    announce(first);
    try {
      const SavedFloatMode saved;
      harness.emplace(scenario.graph, limits_for(scenario, schedule), subject_, reference_);
      if (auto reason = skip_reason(scenario, *harness)) {
        record(fixture.name, Verdict::refused, *std::move(reason));
        return;
      }
      harness->load(scenario.graph.weights());
      baseline.precisions = harness->precisions();
      baseline.values = harness->run(scenario, schedule);
    } catch (const Error& error) {
      record(first, Verdict::failed, error.what());
      return;
    }
    if (is_within(first, filter_)) record(first, Verdict::passed);

    check(fixture.name + "/accuracy", [&] {
      expect_accurate(scenario, *harness, baseline.values, run_on(reference_, scenario, schedule));
    });
    if (scenario.is_unchunked) return check_whole(baseline, *harness);
    check(fixture.name + "/chunks", [&] {
      expect_batch_invariant(baseline, in_uneven_pieces(scenario));
      if (!fixture.is_costly) expect_batch_invariant(baseline, in_turn(scenario, 1));
    });
    if (fixture.is_costly) return;
    check_invariance(baseline);
    if (!scenario.graph.pools().empty() && !baseline.depends_on_batch)
      check_paging(baseline, random);
    check_contract(baseline, *harness);
  }

  void check_whole(Baseline& baseline, Harness& harness) {
    const Scenario& scenario = baseline.scenario;
    Schedule apart = in_turn(scenario, scenario.rows());
    check(baseline.fixture.name + "/batches", [&] { expect_batch_invariant(baseline, apart); });
    if (baseline.depends_on_batch) apart = in_one_step(scenario);
    check(baseline.fixture.name + "/threads",
          [&] { expect_baseline(baseline, on_five_threads_, apart); });
    apart.poisons_cache = true;
    check(baseline.fixture.name + "/spare_cache",
          [&] { expect_baseline(baseline, subject_, apart); });
    check_contract(baseline, harness);
  }

  void check_invariance(Baseline& baseline) {
    const Scenario& scenario = baseline.scenario;
    check(baseline.fixture.name + "/batches",
          [&] { expect_batch_invariant(baseline, in_turn(scenario, scenario.rows())); });
    const Schedule steps =
        baseline.depends_on_batch ? in_one_step(scenario) : with_last_row_apart(scenario);
    check(baseline.fixture.name + "/threads", [&] {
      expect_baseline(baseline, on_two_threads_, steps);
      expect_baseline(baseline, on_five_threads_, steps);
    });
    check(baseline.fixture.name + "/float_mode", [&] {
      enter_odd_float_mode();
      const SavedFloatMode odd;
      expect_baseline(baseline, in_odd_mode_, steps);
      if (odd.has_changed()) fail(ErrorKind::backend, "loading changed the floating-point mode");
    });
  }

  void check_paging(Baseline& baseline, Random& random) {
    const auto check_on = [&](std::string_view name, const Schedule& schedule) {
      check(fmt::format("{}/{}", baseline.fixture.name, name),
            [&] { expect_baseline(baseline, subject_, schedule); });
    };
    check_on("page_order", on_shuffled_pages(baseline.scenario, random));
    check_on("shared_pages", on_shared_pages(baseline.scenario));
    check_on("growth", on_growing_pools(baseline.scenario));
    check_on("spare_cache", on_poisoned_cache(baseline.scenario));
    if (std::ranges::any_of(baseline.scenario.graph.page_groups(), &Retention::recurrent)) {
      check_on("rollback", with_rollback(baseline.scenario));
    }
  }

  void check_contract(Baseline& baseline, Harness& harness) {
    const Scenario& scenario = baseline.scenario;
    const Schedule schedule = in_one_step(scenario);
    if (!scenario.graph.weights().empty()) {
      check(baseline.fixture.name + "/borrowed", [&] {
        harness.load(scenario.graph.weights(), WeightMode::mapped);
        expect_same_bits(scenario, schedule, harness.run(scenario, schedule), baseline.values);
      });
      check(baseline.fixture.name + "/reload", [&] {
        Random random(options_.seed, baseline.fixture.name + "/reload");
        const Scenario other = baseline.fixture.make(random);
        harness.load(other.graph.weights());
        expect_same_bits(other, schedule, harness.run(other, schedule),
                         run_on(subject_, other, schedule));
      });
    }
    check(baseline.fixture.name + "/struct_sizes", [&] {
      expect_baseline(baseline, {shorter_.backend(), options_.device}, schedule,
                      StructSizes::shorter);
      expect_baseline(baseline, {longer_.backend(), options_.device}, schedule,
                      StructSizes::longer);
    });
    if (scenario.is_fused) return;
    check(baseline.fixture.name + "/unknowns", [&] {
      expect_unknowns_refused(scenario.graph, limits_for(scenario, schedule), subject_);
    });
  }

  void expect_unknown_option_refused() const {
    BackendOptions options = options_.plugin_options;
    options["unheard_of"] = "1";
    try {
      const Backend backend(plugin_, one_thread_, log_, options);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::invalid_argument) return;
    }
    fail(ErrorKind::backend, "it does not return INVALID for an option that it cannot know");
  }

  const tenon_backend& plugin_;
  const KitOptions& options_;
  const Log& log_;
  std::string filter_;
  std::shared_ptr<ThreadPool> one_thread_ = std::make_shared<ThreadPool>(1);
  DeviceRef reference_;
  DeviceRef subject_;
  DeviceRef on_two_threads_;
  DeviceRef on_five_threads_;
  DeviceRef in_odd_mode_;
  ResizedHost shorter_;
  ResizedHost longer_;
  KitReport report_;
};

}  // namespace
}  // namespace conformance

std::vector<KitReport::OpSummary> KitReport::by_op() const {
  std::vector<OpSummary> summaries;
  for (const CaseResult& result : cases) {
    auto summary = std::ranges::find(summaries, result.op, &OpSummary::op);
    if (summary == summaries.end()) summary = summaries.insert(summary, {result.op});
    switch (result.outcome) {
      case CaseResult::Verdict::passed: ++summary->passed; break;
      case CaseResult::Verdict::failed: ++summary->failed; break;
      case CaseResult::Verdict::refused: ++summary->refused; break;
    }
  }
  return summaries;
}

bool KitReport::passed() const {
  OpSummary all;
  for (const OpSummary& summary : by_op()) {
    // The ABI cases alone do not pass a plugin that refuses every node.
    const bool is_all_that_was_asked = summary.passed == cases.size();
    if (summary.op != "abi" || is_all_that_was_asked) all.passed += summary.passed;
    all.failed += summary.failed;
  }
  return all.failed == 0 && all.passed > 0;
}

KitReport run_conformance_kit(const tenon_backend& plugin, const tenon_backend& reference,
                              const KitOptions& options, const Log& log) {
  return conformance::Kit(plugin, reference, options, log).run();
}

}  // namespace tenon
