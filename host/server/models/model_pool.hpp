#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/server/base/event_loop.hpp"
#include "host/server/base/logger.hpp"
#include "host/server/base/options.hpp"
#include "host/server/models/catalog.hpp"
#include "host/server/models/served_model.hpp"

namespace tenon::server {

/// A configured model, loaded or not.
struct ModelSlot : CatalogEntry {
  ModelSlot(CatalogEntry entry, EventLoop& loop) : CatalogEntry(std::move(entry)), idle(loop) {}

  TokenTotals totals() const { return model ? model->totals(earlier_totals) : earlier_totals; }

  std::shared_ptr<const ServedModel> model;  ///< Null unless it is ready.
  std::string error;                         ///< Why the last load failed, if it did.
  uint64_t reserved_bytes = 0;
  size_t users = 0;  ///< Leases that have been granted.
  Clock::time_point last_used;
  TokenTotals earlier_totals;  ///< Of the times that it was loaded before.
  Timer idle;
  std::atomic<uint64_t> load_progress = 0;  ///< It changes for as long as a load advances.
};

class ModelPool;

/// A wish for a model, and then the use of it. The model stays loaded until this is destroyed.
class Lease {
 public:
  /// Gets why the model could not be loaded, or null.
  using OnAnswer = std::function<void(const std::exception_ptr& failure)>;

  /// `id` may be empty if there is one model. Throws if it is unknown. `on_answer` comes later.
  Lease(ModelPool& pool, const std::string& id, OnAnswer on_answer);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  const std::string& id() const { return adapter_.empty() ? slot_.id : adapter_; }
  const std::string& model_id() const { return slot_.id; }
  const std::string& adapter() const { return adapter_; }
  const DecisionSettings& decision_settings() const;

  /// Once it has been granted, from any thread.
  const ServedModel& model() const { return *slot_.model; }

 private:
  friend class ModelPool;

  ModelPool& pool_;
  ModelSlot& slot_;
  std::string adapter_;
  OnAnswer on_answer_;
  bool granted_ = false;
};

/// Loads models when they are asked for, and unloads them when they are idle or in the way. A load
/// that fits overtakes one that waits for a busy model to make room.
class ModelPool {
 public:
  ModelPool(const api::Runtime& runtime, const ServerOptions& options, EventLoop& loop,
            const Logger& log);

  const std::deque<ModelSlot>& slots() const { return slots_; }

  /// The slot of a model or of an adapter. Throws a 404 if there is none.
  const ModelSlot& find(const std::string& id) const { return slots_[index_of(id)]; }

  /// Who answers a decision that names no model: the one adapter with a decision_config.json, if
  /// there is just one, or else the first model.
  const std::string& decider() const;

  bool is_loading(const ModelSlot& slot) const;
  size_t waiting_for(const ModelSlot& slot) const;
  uint64_t budget() const { return budget_; }
  uint64_t reserved_bytes() const;

  /// Stops waiting for models to become idle, which would keep the loop running.
  void close();

 private:
  friend class Lease;

  /// It is measured, then waits for room, and then is read.
  struct Load {
    enum class Phase { measuring, needs_room, reading };

    explicit Load(ModelSlot& wanted) : slot(wanted) {}

    ModelSlot& slot;
    Clock::time_point start = Clock::now();
    Phase phase = Phase::measuring;
    size_t overtaken = 0;  ///< By later loads, while it needed room.
    std::atomic<bool> abandoned = false;
    uint64_t bytes = 0;
    uint64_t cache_bytes = 0;  ///< Of those.
    std::shared_ptr<const ServedModel> model;
  };

  size_t index_of(const std::string& id) const;
  void release(Lease& lease);
  void advance_soon();
  void advance();
  void answer(const std::function<bool(const ModelSlot&)>& applies,
              const std::exception_ptr& failure);

  api::LoadOptions load_options(Load& load) const;
  std::vector<api::Setting> settings_of(const ModelSlot& slot) const;
  void measure(ModelSlot& slot);
  void estimate(Load& load) const;
  std::vector<ModelSlot*> start_next_read();
  std::vector<ModelSlot*> choose_victims(const Load& load);
  void read(Load& load);
  void end_load(Load& load, const std::exception_ptr& failure);
  void become_idle(ModelSlot& slot);
  void unload(ModelSlot& slot, const std::string& reason);

  const api::Runtime& runtime_;
  EventLoop& loop_;
  const Logger& log_;
  std::deque<ModelSlot> slots_;
  DecisionSettings decisions_;
  std::map<std::string, DecisionSettings> adapter_decisions_;
  uint64_t budget_;
  uint64_t model_limit_;  ///< The budget, less what the program and requests need at the least.
  bool budget_is_strict_;
  Seconds unload_after_;
  std::list<Lease*> waiting_;  ///< Oldest first.
  std::list<Load> loads_;      ///< The same.
  Workers planners_;           ///< They download too, which can take long.
  Workers loader_;  ///< One thread, so that a model's memory is free before the next is read.
};

}  // namespace tenon::server
