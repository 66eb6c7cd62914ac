#include "loaders/plugins/selection.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/config/nearest.hpp"
#include "loaders/config/routing_profile.hpp"

namespace tenon {
namespace {

using Entry = Catalog::Entry;
using Candidate = PlacementPolicy::Candidate;

template <class Test>
std::vector<Entry*> those_of(const std::vector<Entry*>& entries, Test test) {
  std::vector<Entry*> chosen;
  for (Entry* entry : entries) {
    if (test(*entry)) chosen.push_back(entry);
  }
  return chosen;
}

bool includes(const std::vector<Candidate>& candidates, const DeviceRef& device) {
  return std::ranges::find(candidates, device, &Candidate::device) != candidates.end();
}

}  // namespace

Selection::Selection(Catalog& catalog, const BackendSettings& backends, bool probe)
    : catalog_(catalog), backends_(backends), probe_(probe) {
  catalog.refresh();
  for (Entry& entry : catalog.entries()) ranked_.push_back(&entry);
  std::ranges::sort(ranked_, {},
                    [](const Entry* entry) { return std::pair(-entry->manifest.priority, entry); });
}

void Selection::promote(const Tuning& tuning) {
  const auto name_of = [](const Entry* entry) { return entry->manifest.name; };
  const auto loser = std::ranges::find(ranked_, tuning.outranks, name_of);
  const auto winner = std::ranges::find(loser, ranked_.end(), tuning.plugin, name_of);
  if (winner != ranked_.end()) std::rotate(loser, winner, winner + 1);
}

PlacementPolicy Selection::policy(const Defer& defer) {
  PlacementPolicy policy{.min_precision = backends_.min_precision};
  for (const BackendRule& rule : backends_.rules) {
    PlacementRule& added = policy.rules.emplace_back(rule.nodes);
    added.device = resolve(rule.backend);
    added.fallbacks = fallbacks(rule.backend, added.device, defer);
  }
  policy.candidates =
      backends_.prefer.empty() ? default_candidates(defer) : preferred_candidates(defer);
  if (!backends_.split.origin.empty()) policy.split = expert_split(defer);
  warn_of_idle_settings(policy);
  return policy;
}

std::shared_ptr<Backend> Selection::start_fallback(const std::filesystem::path& manifest) {
  std::vector<Refused> refused;
  std::shared_ptr<Backend> backend = first_to_serve(
      those_of(ranked_, [&](const Entry& entry) { return entry.manifest.path == manifest; }),
      refused);
  warn_of(refused, true);
  return backend && usable_devices(backend).front().index == 0 ? backend : nullptr;
}

/// The members of a named group that rank below `best`.
std::vector<Fallback> Selection::fallbacks(const BackendName& name, const DeviceRef& best,
                                           const Defer& defer) const {
  std::vector<Fallback> later;
  for (const Entry* entry : ranked_) {
    const Manifest& manifest = entry->manifest;
    if (manifest.group == name.name && manifest.name != best.backend->name() &&
        !refusals_.contains(&manifest)) {
      later.push_back(defer(manifest));
    }
  }
  return later;
}

ExpertSplit Selection::expert_split(const Defer& defer) {
  const SplitSettings& given = backends_.split;
  if (given.backends.empty() || given.profile.empty()) {
    fail(ErrorKind::invalid_argument, "{}: backends.split.{} must be set too", given.origin,
         given.backends.empty() ? "backends" : "profile");
  }
  ExpertSplit split{resolve(given.backends[0]), resolve(given.backends[1]),
                    given.speed_ratio,          read_routing_profile(given.profile),
                    given.profile.string(),     given.origin};
  if (split.faster == split.slower) {
    fail(ErrorKind::invalid_argument, "{}: backends.split needs two devices, but both are {}",
         given.origin, split.faster.name());
  }
  split.faster_fallbacks = fallbacks(given.backends[0], split.faster, defer);
  split.slower_fallbacks = fallbacks(given.backends[1], split.slower, defer);
  return split;
}

DeviceRef Selection::resolve(const BackendName& name) {
  if (!knows(name.name)) {
    fail(ErrorKind::not_found, "{}{}", unknown(name.name, name.origin), how_to_get_one({}));
  }
  std::vector<Refused> refused;
  const std::shared_ptr<Backend> backend = first_to_serve(
      those_of(ranked_, [&](const Entry& entry) { return entry.is_called(name.name); }), refused);
  const std::string prefix = name.origin.empty() ? "" : name.origin + ": ";
  if (!backend) {
    fail(ErrorKind::backend, "{}the backend {} was asked for, but cannot serve:{}", prefix,
         name.name, describe(refused));
  }
  warn_of(refused, true);
  if (!name.device) return usable_devices(backend).front();

  const uint32_t device = *name.device;
  if (device >= backend->devices().size()) {
    fail(ErrorKind::not_found, "{}{} has no device {}; it has {}, numbered from 0", prefix,
         backend->name(), device, backend->devices().size());
  }
  if (const auto& reasons = refused_devices_[backend.get()]; reasons.contains(device)) {
    fail(ErrorKind::backend, "{}the device {}:{} ({}) was asked for, but cannot serve: {}", prefix,
         backend->name(), device, backend->devices()[device].description, reasons.at(device));
  }
  return {backend, device};
}

/// The devices that passed the probe, of which there is at least one. It warns of the others.
std::vector<DeviceRef> Selection::usable_devices(const std::shared_ptr<Backend>& backend) {
  const auto& reasons = refused_devices_[backend.get()];
  std::vector<DeviceRef> usable;
  for (uint32_t index = 0; index < backend->devices().size(); ++index) {
    const DeviceRef device{backend, index};
    if (reasons.contains(index)) {
      warnings_.push_back(fmt::format("the device {} ({}) is not used: {}", device.name(),
                                      device.info().description, reasons.at(index)));
    } else {
      usable.push_back(device);
    }
  }
  return usable;
}

/// Adds a plugin's other devices as overflow, for the nodes that do not fit on its first.
void Selection::add_later_devices(std::vector<Candidate>& candidates) {
  for (const DeviceRef& device : usable_devices(candidates.back().device.backend)) {
    if (!includes(candidates, device))
      candidates.push_back({.device = device, .is_overflow = true});
  }
}

std::vector<Candidate> Selection::preferred_candidates(const Defer& defer) {
  std::vector<Candidate> candidates;
  for (const BackendName& name : backends_.prefer) {
    const DeviceRef device = resolve(name);
    if (!includes(candidates, device)) {
      candidates.push_back({device, true});
      if (!name.device) add_later_devices(candidates);
    }
    std::ranges::move(fallbacks(name, device, defer),
                      std::back_inserter(candidates.back().fallbacks));
  }
  return candidates;
}

std::vector<Candidate> Selection::default_candidates(const Defer& defer) {
  // An unreadable manifest has no known priority, so it is included and its error is reported.
  const std::vector<Entry*> eligible = those_of(ranked_, [](const Entry& entry) {
    return entry.manifest.priority > 0 || !entry.damage.empty();
  });
  std::vector<Candidate> candidates;
  std::vector<Refused> refused;
  std::set<std::string_view> served;
  for (Entry* entry : eligible) {
    if (served.contains(entry->manifest.group)) {
      candidates.back().fallbacks.push_back(defer(entry->manifest));
    } else if (const std::shared_ptr<Backend> backend = first_to_serve({entry}, refused)) {
      served.insert(entry->manifest.group);
      candidates.push_back({usable_devices(backend).front()});
      add_later_devices(candidates);
    }
  }
  if (candidates.empty()) {
    fail(ErrorKind::backend, "there is no fast backend that this machine can use{}",
         how_to_get_one(refused));
  }
  for (const Refused& each : refused) warn_of({each}, served.contains(each.manifest->group));
  return candidates;
}

std::shared_ptr<Backend> Selection::first_to_serve(const std::vector<Entry*>& entries,
                                                   std::vector<Refused>& refused) {
  for (Entry* entry : entries) {
    Attempt attempt = catalog_.attempt(*entry, backends_, probe_);
    if (const auto& [backend, refused_devices] = attempt.plugin; backend) {
      refused_devices_[backend.get()] = refused_devices;
      return backend;
    }
    refusals_[&entry->manifest] = attempt.refusal;
    refused.push_back({&entry->manifest, std::move(attempt)});
  }
  return nullptr;
}

void Selection::warn_of(const std::vector<Refused>& refused, bool sibling_serves) {
  for (const auto& [manifest, attempt] : refused) {
    if (attempt.cause == Attempt::Cause::choice || attempt.cause == Attempt::Cause::no_hardware)
      continue;
    if (attempt.cause == Attempt::Cause::other_cpu && sibling_serves) continue;
    warnings_.push_back(fmt::format("the plugin {} ({}) is not used: {}", manifest->name,
                                    manifest->path.string(), attempt.refusal));
  }
}

/// Denying or tuning a plugin that is absent is no error: one file may serve many machines.
void Selection::warn_of_idle_settings(const PlacementPolicy& policy) {
  for (const BackendName& denied : backends_.deny) {
    if (!knows(denied.name)) warnings_.push_back(unknown(denied.name, denied.origin));
  }
  for (const auto& [name, options] : backends_.options) {
    if (!knows(name)) warnings_.push_back(unknown(name, options.origin));
  }
  if (!backends_.prefer_overridden || backends_.prefer.empty()) return;
  for (const PlacementRule& rule : policy.rules) {
    if (includes(policy.candidates, rule.device)) continue;
    warnings_.push_back(fmt::format("{}: this rule still sends nodes to {}, whatever {} says",
                                    rule.origin, rule.device.name(),
                                    backends_.prefer.front().origin));
  }
}

bool Selection::knows(std::string_view name) const {
  return std::ranges::any_of(ranked_, [&](const Entry* entry) { return entry->is_called(name); });
}

std::string Selection::unknown(std::string_view name, std::string_view origin) const {
  std::set<std::string_view> sorted;
  for (const Entry* entry : ranked_) sorted.insert({entry->manifest.name, entry->manifest.group});
  const std::vector<std::string_view> names(sorted.begin(), sorted.end());
  std::string text = fmt::format("{}{}no plugin or group is called \"{}\"", origin,
                                 origin.empty() ? "" : ": ", name);
  if (names.empty()) return text;
  return fmt::format("{}; the nearest name is \"{}\" (of {})", text, nearest(name, names),
                     fmt::join(names, ", "));
}

std::string Selection::describe(const std::vector<Refused>& refused) {
  std::string text;
  for (const auto& [manifest, attempt] : refused) {
    text +=
        fmt::format("\n  {} ({}): {}", manifest->name, manifest->path.string(), attempt.refusal);
  }
  return text;
}

std::string Selection::how_to_get_one(std::vector<Refused> refused) const {
  for (const Entry* entry : ranked_) {
    const bool told = std::ranges::count(refused, &entry->manifest, &Refused::manifest) != 0;
    if (!entry->damage.empty() && !told) refused.push_back({&entry->manifest, {{}, entry->damage}});
  }
  std::string text = describe(refused);
  for (const std::filesystem::path& library : catalog_.stray_libraries()) {
    text += fmt::format("\n  {}: no manifest names this library", library.string());
  }
  text += "\nPlugins were looked for in:";
  for (const std::filesystem::path& folder : catalog_.folders()) text += "\n  " + folder.string();
  text +=
      "\nTo get a backend, build or install Tenon again (the CPU plugin comes with it), run `tenon "
      "plugin install PATH`, or add the plugin's folder to TENON_PLUGIN_PATH.";
  if (knows("reference")) text += "\n`--backend reference` runs any model, but slowly.";
  return text;
}

}  // namespace tenon
