#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "loaders/plugins/catalog.hpp"
#include "loaders/plugins/tuning.hpp"
#include "loaders/plugins/tuning_cache.hpp"

namespace tenon {

/// Chooses among a group's builds, and among the values of their tunable options, by timing them.
/// It loads a plugin only for a trial that is not cached. Not thread-safe.
class Tuner {
 public:
  Tuner(Catalog& catalog, const Machine& machine, std::shared_ptr<ThreadPool> threads, Log log);

  /// For each plugin or group that `backends` may use, and whose manifests allow it.
  std::vector<Tuning> tune(const BackendSettings& backends);

 private:
  using Entry = Catalog::Entry;

  std::vector<Entry*> best_builds(const std::string& name, const BackendSettings& backends) const;
  Tuning tune(const std::vector<Entry*>& builds, const BackendSettings& backends);
  std::shared_ptr<Backend> load(Entry& entry, const BackendSettings& backends);

  /// Calls `run` unless the result for these `count` entrants is known.
  TrialResult result_of(const std::string& entrants, size_t count,
                        const std::function<TrialResult()>& run);

  Catalog& catalog_;
  const Machine& machine_;
  std::shared_ptr<ThreadPool> threads_;
  Log log_;
  TuningCache cache_;
  std::map<std::string, TrialResult> results_;  ///< So that a process keeps to its first choices.
};

}  // namespace tenon
