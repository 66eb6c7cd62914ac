#include "loaders/adapter/merge_adapters.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/adapter/factors.hpp"
#include "loaders/adapter/stored_adapter.hpp"
#include "loaders/files/json_file.hpp"
#include "loaders/files/output_file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// One matrix's factors in each adapter, with the scales folded in.
struct ModuleFactors {
  std::vector<Tensor> ups;
  std::vector<Tensor> downs;

  void add(const StoredAdapter::Target& target, const std::string& name, const fs::path& folder) {
    if (!target.down || !target.up)
      fail(ErrorKind::invalid_file, "{} has only one of the two factors of {}", folder.string(),
           name);
    const Tensor& up = ups.emplace_back(open_factor(*target.up, target.scale));
    const Tensor& down = downs.emplace_back(open_factor(*target.down, 1));
    if (up.columns != down.rows || !is_finite(up) || !is_finite(down)) {
      fail(ErrorKind::invalid_file,
           "{}: the factors of {} differ in rank, or hold a number that is not finite",
           folder.string(), name);
    }
    if (up.rows == ups[0].rows && down.columns == downs[0].columns) return;
    fail(ErrorKind::invalid_argument,
         "{} is {} x {} in {}, but {} x {} in the first adapter; they are not for one model", name,
         up.rows, down.columns, folder.string(), ups[0].rows, downs[0].columns);
  }

  size_t total_rank() const {
    size_t rank = 0;
    for (const Tensor& down : downs) rank += down.rows;
    return rank;
  }

  std::vector<Delta> read() const {
    std::vector<Delta> deltas;
    deltas.reserve(ups.size());
    for (size_t i = 0; i < ups.size(); ++i)
      deltas.push_back({downs[i].rows, read_floats(ups[i]), read_floats(downs[i])});
    return deltas;
  }
};

using Modules = std::map<std::string, ModuleFactors>;

Modules read_modules(std::span<const fs::path> folders) {
  Modules modules;
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; fs::is_regular_file(folder, ignored)) {
      fail(ErrorKind::invalid_argument, "{} is a file, but only PEFT folders can be merged",
           folder.string());
    }
    const StoredAdapter adapter = read_peft_adapter(folder, {});
    if (!adapter.base_copies.empty()) {
      fail(ErrorKind::unsupported, "{} holds the whole of {}, but only LoRA factors can be merged",
           folder.string(), adapter.base_copies.begin()->first);
    }
    for (const auto& [name, target] : adapter.targets) modules[name].add(target, name, folder);
  }
  if (modules.empty()) fail(ErrorKind::invalid_file, "{} adapts no matrix", folders[0].string());
  for (const auto& [name, module] : modules) {
    if (module.ups.size() == folders.size()) continue;
    fail(ErrorKind::invalid_argument,
         "only {} of the {} adapters adapt {}; they must all have the same targets",
         module.ups.size(), folders.size(), name);
  }
  return modules;
}

/// An alpha equal to the rank makes the scale 1.
Json config_for(std::span<const fs::path> folders, const Modules& modules, size_t rank) {
  Json config{{"peft_type", "LORA"}, {"r", rank}, {"lora_alpha", rank}, {"inference_mode", true}};
  for (const auto& entry : modules) config["target_modules"].push_back(entry.first);
  for (const fs::path& folder : folders) {
    const Json own = read_json_file(folder / "adapter_config.json");
    for (const char* key : {"base_model_name_or_path", "task_type", "fan_in_fan_out"}) {
      if (!own.contains(key) || own[key].is_null() || own[key].dump() == R"("")") continue;
      if (!config.contains(key)) config[key] = own[key];
      // A base may have been named by its path, which says nothing of its weights.
      const auto is_repo = [](const Json& name) {
        return name.is_string() && std::ranges::count(name.get<std::string>(), '/') == 1 &&
               std::isalnum(name.get<std::string>()[0]) != 0;
      };
      if (config[key] != own[key] && is_repo(config[key]) && is_repo(own[key])) {
        fail(ErrorKind::invalid_argument,
             "{} was made for {}, but an earlier adapter for {}; if those are one model, edit its "
             "{}",
             folder.string(), own[key].dump(), config[key].dump(), key);
      }
    }
  }
  return config;
}

std::string safetensors_header(const Modules& modules, uint64_t rank) {
  Json table{{"__metadata__", {{"format", "pt"}}}};
  uint64_t offset = 0;
  const auto add = [&](const std::string& module, char factor, uint64_t rows, uint64_t columns) {
    const uint64_t first = std::exchange(offset, offset + rows * columns * sizeof(float));
    table[fmt::format("base_model.model.{}.lora_{}.weight", module, factor)] = {
        {"dtype", "F32"}, {"shape", {rows, columns}}, {"data_offsets", {first, offset}}};
  };
  for (const auto& [name, module] : modules) {
    add(name, 'A', rank, module.downs[0].columns);
    add(name, 'B', module.ups[0].rows, rank);
  }
  std::string text = table.dump();
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

MergeReport write_weights(const Modules& modules, const MergeRule& rule, const fs::path& path,
                          const std::function<void(size_t, size_t)>& progress) {
  OutputFile file(path);
  file.write(safetensors_header(modules, rule.rank));
  MergeReport report{.rank = rule.rank};
  const auto share = [](double part, double whole) {
    return whole > 0 ? std::sqrt(part / whole) : 0;
  };
  double squared_norm = 0;
  double squared_error = 0;
  for (const auto& [name, module] : modules) {
    progress(report.matrices++, modules.size());
    const MergedDelta merged = merge_deltas(module.read(), rule);
    for (const std::vector<float>* factor : {&merged.delta.down, &merged.delta.up}) {
      if (!std::ranges::all_of(*factor, [](float x) { return std::isfinite(x); }))
        fail(ErrorKind::invalid_argument, "the merged {} overflows; use smaller weights", name);
      file.write({reinterpret_cast<const char*>(factor->data()), factor->size() * sizeof(float)});
    }
    squared_norm += merged.squared_norm;
    squared_error += merged.squared_error;
    if (const double error = share(merged.squared_error, merged.squared_norm);
        error >= report.worst_error) {
      report.worst_error = error;
      report.worst_matrix = name;
    }
  }
  file.commit();
  report.error = share(squared_error, squared_norm);
  return report;
}

}  // namespace

MergeReport merge_adapters(std::span<const fs::path> folders, MergeRule rule, const fs::path& out,
                           const std::function<void(size_t, size_t)>& progress) {
  const fs::path target = out.has_filename() ? out : out.parent_path();
  // A run that was killed may have left its partial folder there.
  if (is_present(target) &&
      !(fs::is_directory(target) &&
        std::ranges::all_of(fs::directory_iterator(target), is_partial_name))) {
    fail(ErrorKind::invalid_argument, "{} exists already; name a new or empty folder",
         out.string());
  }
  const Modules modules = read_modules(folders);
  if (rule.rank == 0) {
    for (const auto& entry : modules) rule.rank = std::max(rule.rank, entry.second.total_rank());
  }
  const Json config = config_for(folders, modules, rule.rank);

  const bool exists = is_present(target);
  const fs::path partial = partial_name(exists ? target / "" : target);
  if (std::error_code error; !fs::create_directory(partial, error))
    fail(ErrorKind::io, "cannot write {}: {}", out.string(), error.message());
  try {
    OutputFile file(partial / "adapter_config.json");
    file.write(config.dump(2) + '\n');
    file.commit();
    MergeReport report =
        write_weights(modules, rule, partial / "adapter_model.safetensors", progress);
    if (!exists) fs::rename(partial, target);
    for (const char* name : {"adapter_model.safetensors", "adapter_config.json"}) {
      if (exists) fs::rename(partial / name, target / name);
    }
    fs::remove(partial);
    return report;
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    throw;
  }
}

}  // namespace tenon
