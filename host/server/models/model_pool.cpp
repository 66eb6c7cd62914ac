#include "host/server/models/model_pool.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/models/question.hpp"

namespace tenon::server {
namespace {

constexpr Seconds default_idle_time{900};

bool answers_to(const ModelSlot& slot, const std::string& id) {
  return slot.id == id || std::ranges::count(slot.adapters, id) > 0;
}

}  // namespace

Lease::Lease(ModelPool& pool, const std::string& id, OnAnswer on_answer)
    : pool_(pool),
      slot_(pool.slots_[pool.index_of(id)]),
      adapter_(id == slot_.id ? "" : id),
      on_answer_(std::move(on_answer)) {
  pool_.advance_soon();
  pool_.waiting_.push_back(this);
}

Lease::~Lease() { pool_.release(*this); }

const DecisionSettings& Lease::decision_settings() const {
  const auto own = pool_.adapter_decisions_.find(adapter_);
  return own != pool_.adapter_decisions_.end() ? own->second : pool_.decisions_;
}

ModelPool::ModelPool(const api::Runtime& runtime, const ServerOptions& options, EventLoop& loop,
                     const Logger& log)
    : runtime_(runtime),
      loop_(loop),
      log_(log),
      decisions_(options.settings.decisions),
      budget_(runtime.memory().budget_bytes),
      model_limit_(runtime.memory().model_limit_bytes),
      budget_is_strict_(options.settings.memory_budget.has_value()),
      planners_(loop, 2),
      loader_(loop, 1) {
  const ServerSettings& settings = options.settings;
  std::vector<std::string> adapters;
  for (const auto& [name, path] : options.adapters) {
    adapters.push_back(name);
    if (auto own = read_decision_config(path, decisions_)) adapter_decisions_.emplace(name, *own);
  }
  for (CatalogEntry& entry : make_catalog(settings, adapters)) {
    slots_.emplace_back(std::move(entry), loop);
  }
  for (const ModelSlot& slot : slots_) {
    if (options.requires_pins) runtime_.verify_model(slot.source, {.settings = settings_of(slot)});
  }
  unload_after_ = settings.unload_after.value_or(slots_.size() > 1 ? default_idle_time : Seconds{});
}

const std::string& ModelPool::decider() const {
  return adapter_decisions_.size() == 1 ? adapter_decisions_.begin()->first : slots_.front().id;
}

size_t ModelPool::index_of(const std::string& id) const {
  if (id.empty()) {
    if (slots_.size() > 1) reject("model", "model is required, since there are several");
    return 0;
  }
  const auto found =
      std::ranges::find_if(slots_, [&](const ModelSlot& slot) { return answers_to(slot, id); });
  if (found != slots_.end()) return found - slots_.begin();
  const bool has_one_id = slots_.size() == 1 && slots_[0].adapters.empty();
  throw ApiError(404, "model_not_found",
                 fmt::format("there is no model \"{}\"; {}", id.substr(0, 200),
                             has_one_id ? fmt::format("this is \"{}\"", slots_[0].id)
                                        : "/v1/models lists them"),
                 "model");
}

size_t ModelPool::waiting_for(const ModelSlot& slot) const {
  return std::ranges::count(waiting_, &slot, [](const Lease* lease) { return &lease->slot_; });
}

bool ModelPool::is_loading(const ModelSlot& slot) const {
  return std::ranges::any_of(loads_, [&](const Load& load) { return &load.slot == &slot; });
}

uint64_t ModelPool::reserved_bytes() const {
  uint64_t bytes = 0;
  for (const ModelSlot& slot : slots_) bytes += slot.reserved_bytes;
  return bytes;
}

void ModelPool::close() {
  unload_after_ = {};
  for (ModelSlot& slot : slots_) slot.idle.clear();
}

void ModelPool::release(Lease& lease) {
  waiting_.remove(&lease);
  if (lease.granted_ && --lease.slot_.users == 0) become_idle(lease.slot_);
  advance_soon();
}

/// Never at once: an answer may make or destroy leases.
void ModelPool::advance_soon() {
  loop_.post([this] { advance(); });
}

void ModelPool::advance() {
  for (Load& load : loads_) {
    if (waiting_for(load.slot) == 0) load.abandoned = true;
  }
  loads_.remove_if(
      [](const Load& load) { return load.abandoned && load.phase == Load::Phase::needs_room; });

  // Models that are in the way get no new users, or a busy one would keep the load out for ever.
  const std::vector<ModelSlot*> victims = start_next_read();
  answer([&](const ModelSlot& slot) { return slot.model && !std::ranges::count(victims, &slot); },
         nullptr);

  for (const Lease* lease : waiting_) {
    if (!lease->slot_.model && !is_loading(lease->slot_)) measure(lease->slot_);
  }
}

/// Reads the first model for which idle ones make enough room. Returns the models that are in the
/// way of the oldest load that must wait.
std::vector<ModelSlot*> ModelPool::start_next_read() {
  bool is_reading = std::ranges::count(loads_, Load::Phase::reading, &Load::phase) > 0;
  Load* oldest = nullptr;
  for (Load& load : loads_) {
    if (load.phase != Load::Phase::needs_room) continue;
    const std::vector<ModelSlot*> victims = choose_victims(load);
    const bool has_turn = !is_reading && (oldest == nullptr || oldest->overtaken < slots_.size());
    if (has_turn && std::ranges::none_of(victims, &ModelSlot::users)) {
      for (ModelSlot* slot : victims) unload(*slot, "memory");
      read(load);
      is_reading = true;
      if (oldest != nullptr) ++oldest->overtaken;
    } else if (oldest == nullptr) {
      oldest = &load;
    }
  }
  return oldest != nullptr ? choose_victims(*oldest) : std::vector<ModelSlot*>();
}

void ModelPool::answer(const std::function<bool(const ModelSlot&)>& applies,
                       const std::exception_ptr& failure) {
  const auto is_due = [&](const Lease* lease) { return applies(lease->slot_); };
  for (auto due = std::ranges::find_if(waiting_, is_due); due != waiting_.end();
       due = std::ranges::find_if(waiting_, is_due)) {
    Lease& lease = **due;
    waiting_.erase(due);
    if (!failure) {
      lease.granted_ = true;
      ++lease.slot_.users;
      lease.slot_.last_used = Clock::now();
      lease.slot_.idle.clear();
    }
    std::exchange(lease.on_answer_, nullptr)(failure);
  }
}

api::LoadOptions ModelPool::load_options(Load& load) const {
  const auto on_progress = [&load](const tenon_progress& progress) {
    load.slot.load_progress = progress.done;
    return !load.abandoned;
  };
  return {on_progress, settings_of(load.slot), slots_.size() - 1};
}

/// The runtime's adapters, draft model and mmproj file are the first model's.
std::vector<api::Setting> ModelPool::settings_of(const ModelSlot& slot) const {
  if (&slot == &slots_.front()) return {};
  return {{"lora", ""}, {"draft_model", ""}, {"mmproj", ""}};
}

void ModelPool::measure(ModelSlot& slot) {
  Load& load = loads_.emplace_back(slot);
  log_.write(LogLevel::info, "loading", {{"model", slot.id}});
  const auto on_measured = [this, &load](const std::exception_ptr& failure) {
    if (failure || load.abandoned) return end_load(load, failure);
    load.phase = Load::Phase::needs_room;
    if (std::ranges::any_of(choose_victims(load), &ModelSlot::users)) {
      log_.write(LogLevel::info, "waiting_for_room", {{"model", load.slot.id}});
    }
    advance();
  };
  planners_.run([this, &load] { estimate(load); }, on_measured);
}

void ModelPool::estimate(Load& load) const {
  const tenon_estimate memory = runtime_.estimate_model(load.slot.source, load_options(load));
  // What is on a GPU counts too, so that models make room for each other there.
  load.bytes = std::max(memory.reserved_bytes,
                        memory.weight_bytes + memory.cache_limit_bytes + memory.scratch_bytes);
  load.cache_bytes = memory.cache_limit_bytes;
  if (!budget_is_strict_ || memory.reserved_bytes <= model_limit_) return;
  const bool is_cache_at_fault = memory.reserved_bytes < model_limit_ + memory.cache_limit_bytes;
  fail(ErrorKind::out_of_memory,
       "{} needs {}, of which {} for its cache, but the memory budget of {} leaves {} for models; "
       "raise "
       "--memory-budget, or {}",
       load.slot.id, size_text(memory.reserved_bytes), size_text(memory.cache_limit_bytes),
       size_text(budget_), size_text(model_limit_),
       is_cache_at_fault ? "lower --context, and leave --cache-tokens unset"
                         : "use a smaller quantization");
}

/// Idle models go before those in use, and the least recently used first.
std::vector<ModelSlot*> ModelPool::choose_victims(const Load& load) {
  std::vector<ModelSlot*> loaded;
  for (ModelSlot& slot : slots_) {
    if (slot.model) loaded.push_back(&slot);
  }
  std::ranges::sort(loaded, std::greater(), [](const ModelSlot* slot) {
    return std::pair(slot->users > 0, slot->last_used);
  });
  // Keep all that fit beside the load, the most valuable first.
  uint64_t total = reserved_bytes() + load.bytes;
  for (const ModelSlot* slot : loaded) total -= slot->reserved_bytes;
  std::vector<ModelSlot*> victims;
  for (ModelSlot* slot : loaded) {
    if (total + slot->reserved_bytes <= model_limit_) {
      total += slot->reserved_bytes;
    } else {
      victims.push_back(slot);
    }
  }
  return victims;
}

void ModelPool::read(Load& load) {
  load.phase = Load::Phase::reading;
  load.slot.reserved_bytes = load.bytes;
  const auto work = [this, &load] {
    auto model =
        std::make_shared<ServedModel>(runtime_.load_model(load.slot.source, load_options(load)));
    // An adapter that was made to decide is of no use without its labels.
    if (&load.slot == &slots_.front() && !adapter_decisions_.empty()) model->labels();
    // Its context was fitted again, to the memory that is free now.
    load.bytes += model->model.memory().cache_limit_bytes - load.cache_bytes;
    load.model = std::move(model);
  };
  loader_.run(work, [this, &load](const std::exception_ptr& failure) { end_load(load, failure); });
}

void ModelPool::end_load(Load& load, const std::exception_ptr& failure) {
  ModelSlot& slot = load.slot;
  const bool abandoned = load.abandoned;
  const Seconds time = Clock::now() - load.start;
  slot.model = std::move(load.model);
  slot.reserved_bytes = slot.model ? load.bytes : 0;
  loads_.remove_if([&](const Load& other) { return &other == &load; });

  const auto is_wanted = [&](const ModelSlot& wanted) { return &wanted == &slot; };
  if (slot.model) {
    slot.error.clear();
    become_idle(slot);
    log_.write(LogLevel::info, "loaded", {{"model", slot.id}, {"seconds", time.count()}});
    answer(is_wanted, nullptr);  // At once, or the next load could find it idle and unload it.
  } else if (abandoned) {
    // Whoever has come since gets a load of their own.
    log_.write(LogLevel::info, "load_abandoned", {{"model", slot.id}});
  } else {
    slot.error = to_api_error(failure).for_log();
    log_.write(LogLevel::warning, "load_failed", {{"model", slot.id}, {"message", slot.error}});
    answer(is_wanted, failure);
  }
  advance();
}

void ModelPool::become_idle(ModelSlot& slot) {
  slot.last_used = Clock::now();
  if (unload_after_ > Seconds{}) {
    slot.idle.set(unload_after_, [this, &slot] {
      unload(slot, "idle");
      advance();
    });
  }
}

void ModelPool::unload(ModelSlot& slot, const std::string& reason) {
  slot.idle.clear();
  slot.earlier_totals = slot.totals();
  slot.reserved_bytes = 0;
  loader_.run([model = std::move(slot.model)]() mutable { model.reset(); },
              [](const std::exception_ptr& /*failure*/) {});
  log_.write(LogLevel::info, "unloaded", {{"model", slot.id}, {"reason", reason}});
}

}  // namespace tenon::server
