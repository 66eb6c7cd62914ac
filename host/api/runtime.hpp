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
struct Runtime {
  Runtime(const tenon_runtime_options& options, const Settings& settings);

  CallbackGate gate;
  Log log;
  std::shared_ptr<ThreadPool> threads;
  std::shared_ptr<MemoryAccount> memory;  ///< After the threads, whose stacks an rlimit counts.
  PluginRegistry plugins;
  Pinner pinner;
  Disposer disposer;
};

void apply_overrides(Settings& settings, std::span<const tenon_setting> overrides);

/// Tells the loader's callback, if there is one. False if that cancels the load.
bool report_progress(const tenon_load_options& options, tenon_load_stage stage,
                     std::string_view file, uint64_t done, uint64_t total);

/// The file or folder that a model's name stands for, downloaded if need be.
std::filesystem::path fetch_model(const Runtime& runtime, std::string_view name,
                                  const tenon_load_options& options);

}  // namespace tenon::library

struct tenon_runtime {
  std::shared_ptr<tenon::library::Runtime> state;
  tenon::library::OwningProcess process;
};
