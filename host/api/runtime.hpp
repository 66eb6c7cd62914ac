#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "core/support/memory_account.hpp"
#include "host/api/callbacks.hpp"
#include "host/api/disposer.hpp"
#include "loaders/pin/pin.hpp"
#include "loaders/plugins/plugin_registry.hpp"

namespace tenon::library {

/// What a runtime's models share. It lasts until its handle and all of them are gone.
struct RuntimeState {
  RuntimeState(const tenon_runtime_options& options, const Settings& settings);

  CallbackGate gate;
  Log log;
  std::shared_ptr<ThreadPool> threads;
  std::shared_ptr<MemoryAccount> memory;  ///< After the threads, whose stacks an rlimit counts.
  PluginRegistry plugins;
  Pinner pinner;
  Disposer disposer;
};

/// Starts a call that is marked [blocks]. Its share keeps the runtime alive, whatever a callback
/// releases meanwhile.
std::shared_ptr<RuntimeState> begin_blocking_call(tenon_runtime* runtime, std::string_view call);

/// The config files, then the variables, then the options' own.
Settings read_settings(const tenon_runtime_options& options);

/// The runtime's settings, with those of one model over them.
Settings settings_for(const RuntimeState& runtime, const tenon_load_options& options);

/// The progress callback of another call's options, as the functions below take it.
tenon_load_options progress_options(const auto& options) {
  return {.on_progress = options.on_progress, .user = options.user};
}

/// Tells the progress callback, if there is one. False if that cancels the call.
bool report_progress(const tenon_load_options& options, tenon_load_stage stage,
                     std::string_view file, uint64_t done, uint64_t total);

/// The same, but it throws to cancel.
void report_or_cancel(const tenon_load_options& options, tenon_load_stage stage,
                      std::string_view file, uint64_t done, uint64_t total);

Pinner::Progress hashing_progress(const tenon_load_options& options);

enum class Fetch {
  if_missing,
  update,
  for_tokenizer,  ///< If missing, and even if Tenon cannot run the model.
};

/// The file or folder that a model's name stands for, downloaded if need be.
std::filesystem::path fetch_model(const RuntimeState& runtime, std::string_view name,
                                  const tenon_load_options& options,
                                  Fetch when = Fetch::if_missing);

}  // namespace tenon::library

struct tenon_runtime {
  std::shared_ptr<tenon::library::RuntimeState> state;
  tenon::library::OwningProcess process;
};
