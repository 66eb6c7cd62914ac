#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "loaders/plugins/catalog.hpp"
#include "loaders/plugins/tuning.hpp"

namespace tenon {

/// Turns names into loaded backends. It loads no more of the catalog than it needs.
class Selection {
 public:
  Selection(Catalog& catalog, const BackendSettings& backends, bool probe = true);

  /// Ranks a build just ahead of the one that it has beaten.
  void promote(const Tuning& tuning);

  /// Makes a callback that starts a plugin lazily, and that may outlive this object.
  using Defer = std::function<Fallback(const Manifest&)>;

  PlacementPolicy policy(const Defer& defer);

  /// Null if that plugin cannot serve on its device 0, which is the one that a fallback uses.
  std::shared_ptr<Backend> start_fallback(const std::filesystem::path& manifest);

  /// The plugin of that name, or the best of that group that serves. Unless the name has an index,
  /// the device is its first that passed the probe.
  DeviceRef resolve(const BackendName& name);

  /// Problems that did not prevent a result, such as a refused plugin.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Why each plugin that was tried is not used.
  const std::map<const Manifest*, std::string>& refusals() const { return refusals_; }

 private:
  struct Refused {
    const Manifest* manifest;
    Attempt attempt;
  };

  std::vector<PlacementPolicy::Candidate> preferred_candidates(const Defer& defer);
  std::vector<PlacementPolicy::Candidate> default_candidates(const Defer& defer);
  ExpertSplit expert_split(const Defer& defer);
  std::vector<Fallback> fallbacks(const BackendName& name, const DeviceRef& best,
                                  const Defer& defer) const;
  std::shared_ptr<Backend> first_to_serve(const std::vector<Catalog::Entry*>& entries,
                                          std::vector<Refused>& refused);
  std::vector<DeviceRef> usable_devices(const std::shared_ptr<Backend>& backend);
  void add_later_devices(std::vector<PlacementPolicy::Candidate>& candidates);
  void warn_of(const std::vector<Refused>& refused, bool sibling_serves);
  void warn_of_idle_settings(const PlacementPolicy& policy);
  bool knows(std::string_view name) const;
  std::string unknown(std::string_view name, std::string_view origin) const;
  static std::string describe(const std::vector<Refused>& refused);
  std::string how_to_get_one(std::vector<Refused> refused) const;

  Catalog& catalog_;
  const BackendSettings& backends_;
  bool probe_;
  std::vector<Catalog::Entry*> ranked_;  ///< By priority, and then in the order of the search.
  std::vector<std::string> warnings_;
  std::map<const Manifest*, std::string> refusals_;
  std::map<const Backend*, std::map<uint32_t, std::string>> refused_devices_;
};

}  // namespace tenon
