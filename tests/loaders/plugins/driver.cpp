// plugin_driver HOST_FOLDER COMMAND [ARGUMENT [FLAG]]: an application around the plugin registry.
// Settings come from the environment. Results go to stdout as tab-separated lines.

#include <array>
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <functional>
#include <future>
#include <iostream>
#include <set>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/plugins/machine.hpp"
#include "loaders/plugins/plugin_store.hpp"
#include "tests/support/load_settings.hpp"

namespace tenon {
namespace {

Checkpoint tiny_llama() {
  constexpr uint32_t width = 64;
  Checkpoint model{.config = {.family = "llama",
                              .vocabulary = width,
                              .context = page_tokens,
                              .layers = 3,
                              .hidden = width,
                              .feed_forward = width,
                              .heads = 1,
                              .kv_heads = 1,
                              .head_dim = width,
                              .norm_epsilon = 1e-5F,
                              .rope = {.dimensions = width}}};
  float phase = 0;
  const auto add = [&](const std::string& role, uint32_t rows) {
    std::vector<float> values(size_t{rows} * width);
    for (float& value : values) value = (rows == 1 ? 1.0F : 0.0F) + std::sin(phase += 1.7F) / 8;
    const auto bytes = std::as_bytes(std::span(values));
    model.tensors[role + ".weight"] =
        tensor_from_bytes(role, f32_encoding(), width, {bytes.begin(), bytes.end()});
  };
  add("token_embedding", width);
  add("final_norm", 1);
  for (uint32_t layer = 0; layer < model.config.layers; ++layer) {
    const std::string prefix = fmt::format("layers.{}.", layer);
    for (const char* role : {"attention_norm", "ffn_norm"}) add(prefix + role, 1);
    for (const char* role : {"query", "key", "value", "attention_output", "gate", "up", "down"}) {
      add(prefix + role, width);
    }
  }
  return model;
}

void run_model(const PlacementPolicy& policy, const Log& log) {
  for (const auto& candidate : policy.candidates) {
    fmt::print("candidate\t{}\n", candidate.device.name());
  }
  Model model(tiny_llama(), {.kv_type = KvType::f32}, policy, log);
  const Placement& placement = model.executor().placement();
  for (const Placement::Decision& node : placement.nodes) {
    fmt::print("node\t{}\n", placement.devices[node.device]->ref().name());
  }
  const std::array<TokenId, 3> tokens{5, 1, 40};
  const std::array<uint32_t, 1> pages{0};
  const Chunk chunk{.tokens = tokens, .pages = in_all_groups(pages), .outputs = 1};
  for (const float logit : model.forward({&chunk, 1})) fmt::print("logit\t{}\n", logit);
}

void list(PluginRegistry& registry) {
  for (const auto& [manifest, devices, refusal, refused_devices] : registry.list()) {
    fmt::print("plugin\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", manifest.name, manifest.version,
               manifest.abi(), manifest.evidence, manifest.path.string(), devices.size(), refusal);
    for (const auto& [index, reason] : refused_devices) {
      fmt::print("device\t{}:{}\t{}\n", manifest.name, index, reason);
    }
  }
}

void choose_from_many_threads(PluginRegistry& registry) {
  std::array<std::future<PlacementPolicy>, 8> policies;
  for (auto& policy : policies) {
    policy = std::async(std::launch::async, [&] { return registry.policy(); });
  }
  std::set<std::shared_ptr<Backend>> instances;
  for (auto& policy : policies) instances.insert(policy.get().candidates.front().device.backend);
  fmt::print("instances\t{}\n", instances.size());
}

/// A long-lived application, which runs the model for each line of its input: "same" with the
/// registry's settings, "tuned" with an option for the adder, and "fresh" on a second registry.
void act_as_host(PluginRegistry& registry, const Log& log,
                 const std::function<PlacementPolicy()>& fresh_policy) {
  BackendSettings tuned = registry.settings().backends;
  tuned.options["adder"].values["second"] = "sound";
  for (std::string line; std::puts("ready"), std::fflush(stdout), std::getline(std::cin, line);) {
    try {
      const BackendSettings& backends = line == "tuned" ? tuned : registry.settings().backends;
      run_model(line == "fresh" ? fresh_policy() : registry.choose(backends).policy, log);
    } catch (const Error& error) {
      fmt::print("error\t{:?}\n", std::string_view(error.what()));
    }
  }
}

void run(const std::string& host_folder, const std::string& command, const std::string& argument,
         const std::string& flag) {
  const Settings settings = load_settings();
  const Log log([&](LogLevel level, std::string_view text) {
    if (level >= settings.log_level.value_or(LogLevel::warning)) fmt::print(stderr, "{}\n", text);
  });
  const auto threads = std::make_shared<ThreadPool>(1);
  PluginRegistry registry(settings, host_folder, threads, log);
  const InstallScope scope = flag == "--system" ? InstallScope::system : InstallScope::user;

  if (command == "run") {
    run_model(registry.policy(), log);
  } else if (command == "host") {
    act_as_host(registry, log,
                [&] { return PluginRegistry(settings, host_folder, threads, log).policy(); });
  } else if (command == "list") {
    list(registry);
  } else if (command == "race") {
    choose_from_many_threads(registry);
  } else if (command == "open") {
    using enum PluginRegistry::Probe;
    const auto backend = registry.open(argument, flag == "--no-probe" ? skip : run);
    fmt::print("opened\t{}\n", backend->name());
  } else if (command == "install") {
    fmt::print("installed\t{}\n", install_plugin(registry, argument, scope).path.string());
  } else if (command == "remove") {
    fmt::print("removed\t{}\n", remove_plugin(registry, argument, scope).string());
  } else if (command == "features") {
    for (const auto& [name, usable] : this_machine().features) {
      fmt::print("{}\t{}\n", usable ? "has" : "lacks", name);
    }
  } else {
    fail(ErrorKind::invalid_argument, "unknown command {}", command);
  }
  if (std::fegetround() != FE_TONEAREST) fail(ErrorKind::internal, "the rounding mode has changed");
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  arguments.resize(4);
  try {
    tenon::run(arguments[0], arguments[1], arguments[2], arguments[3]);
    return 0;
  } catch (const tenon::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
