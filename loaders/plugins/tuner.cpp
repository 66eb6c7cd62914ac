#include "loaders/plugins/tuner.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.hpp"
#include "loaders/plugins/library.hpp"

namespace tenon {
namespace {

/// Each must pass its probe before it is timed, which takes as long as all the trials.
constexpr size_t most_builds = 2;

std::set<std::string> names_in_use(const BackendSettings& backends, Catalog& catalog) {
  std::set<std::string> names;
  for (const BackendName& name : backends.prefer) names.insert(name.name);
  for (const BackendName& name : backends.split.backends) names.insert(name.name);
  for (const BackendRule& rule : backends.rules) names.insert(rule.backend.name);
  for (const Catalog::Entry& entry : catalog.entries()) {
    if (backends.prefer.empty() && entry.manifest.priority > 0) names.insert(entry.manifest.group);
  }
  return names;
}

std::string identity_of(const Manifest& manifest, const BackendSettings& backends) {
  return fmt::format("{} {} {}\n", manifest.name, stamp_of(manifest),
                     options_for(manifest, backends));
}

std::string reason_for(const TrialResult& result, const std::vector<std::string>& values) {
  const std::string all = fmt::format("{}", fmt::join(values, ", "));
  switch (result.kind) {
    case TrialResult::Kind::noisy:
      return "the default, as there are no steady times yet for " + all;
    case TrialResult::Kind::other_bits: return "the plainest, as the results differ among " + all;
    case TrialResult::Kind::timed: break;
  }
  if (result.speedup < 1.01) return "the default, as none is clearly faster among " + all;
  return fmt::format("{:.2f} times as fast as the slowest of {}", result.speedup, all);
}

}  // namespace

Tuner::Tuner(Catalog& catalog, const Machine& machine, std::shared_ptr<ThreadPool> threads, Log log)
    : catalog_(catalog),
      machine_(machine),
      threads_(std::move(threads)),
      log_(std::move(log)),
      cache_(fmt::format("{} {} {}", TENON_HOST_VERSION, machine.model, threads_->size())) {}

std::vector<Tuning> Tuner::tune(const BackendSettings& backends) {
  std::vector<Tuning> tunings;
  for (const std::string& name : names_in_use(backends, catalog_)) {
    const std::vector<Entry*> builds = best_builds(name, backends);
    if (!builds.empty()) tunings.push_back(tune(builds, backends));
  }
  return tunings;
}

/// By priority, as far as they are tunable. Only their manifests are consulted.
std::vector<Tuner::Entry*> Tuner::best_builds(const std::string& name,
                                              const BackendSettings& backends) const {
  std::vector<Entry*> builds;
  std::set<std::string_view> seen;
  for (Entry& entry : catalog_.entries()) {
    const auto denies = [&](const BackendName& denied) { return entry.is_called(denied.name); };
    if (entry.is_called(name) && entry.damage.empty() && machine_.refusal(entry.manifest).empty() &&
        std::ranges::none_of(backends.deny, denies) && seen.insert(entry.manifest.name).second) {
      builds.push_back(&entry);
    }
  }
  std::ranges::sort(builds, {},
                    [](const Entry* entry) { return std::pair(-entry->manifest.priority, entry); });
  const auto is_fixed = [](const Entry* entry) { return entry->manifest.tunables.empty(); };
  builds.resize(
      std::min<size_t>(std::ranges::find_if(builds, is_fixed) - builds.begin(), most_builds));
  return builds;
}

Tuning Tuner::tune(const std::vector<Entry*>& builds, const BackendSettings& backends) {
  Tuning tuning;
  Entry* chosen = builds.front();
  if (builds.size() > 1) {
    std::vector<std::string> names;
    std::string identities;
    for (const Entry* build : builds) {
      names.push_back(build->manifest.name);
      identities += identity_of(build->manifest, backends);
    }
    const TrialResult result = result_of(identities, builds.size(), [&] {
      const std::vector loaded{load(*builds.front(), backends), load(*builds.back(), backends)};
      return run_trial(loaded, Phase::prefill, 1);
    });
    chosen = builds[result.winner];
    if (result.winner != 0) tuning.outranks = names.front();
    tuning.choices.push_back({"build", names[result.winner], reason_for(result, names)});
  }
  tuning.plugin = chosen->manifest.name;

  const BackendOptions given = options_for(chosen->manifest, backends);
  for (const Tunable& tunable : chosen->manifest.tunables) {
    if (given.contains(tunable.option)) continue;
    const std::string entrants = identity_of(chosen->manifest, backends) + tunable.option;
    const TrialResult result = result_of(entrants, tunable.values.size(), [&] {
      const tenon_backend& table = load(*chosen, backends)->table();
      std::vector<std::shared_ptr<Backend>> variants;
      for (const std::string& value : tunable.values) {
        BackendOptions options = given;
        options[tunable.option] = value;
        variants.push_back(std::make_shared<Backend>(table, threads_, log_, options));
      }
      return run_trial(variants, tunable.phase, 0);
    });
    const std::string& value = tunable.values[result.winner];
    if (result.winner != 0) tuning.options[tunable.option] = value;
    tuning.choices.push_back({tunable.option, value, reason_for(result, tunable.values)});
  }
  return tuning;
}

std::shared_ptr<Backend> Tuner::load(Entry& entry, const BackendSettings& backends) {
  const Attempt attempt = catalog_.attempt(entry, backends, true);
  if (!attempt.plugin.backend || attempt.plugin.refused_devices.contains(0))
    fail(ErrorKind::backend, "{} does not serve", entry.manifest.name);
  return attempt.plugin.backend;
}

TrialResult Tuner::result_of(const std::string& entrants, size_t count,
                             const std::function<TrialResult()>& run) {
  const auto [known, is_new] = results_.try_emplace(entrants);
  TrialResult& result = known->second;
  if (!is_new) return result;
  if (const auto cached = cache_.find(entrants); cached && cached->winner < count)
    return result = *cached;
  // Without a cache, every start would pay for the trial. Other processes meanwhile skip it.
  if (!cache_.record(entrants, result)) return result;
  try {
    result = run();
    cache_.record(entrants, result);
  } catch (...) {
    log_.info("a trial for tuning is put off: {}", current_error().what());
  }
  return result;
}

}  // namespace tenon
