#include <map>

#include <fmt/format.h>

#include "core/quantize/encode.hpp"
#include "core/support/text.hpp"
#include "host/api/files.hpp"
#include "host/api/json_report.hpp"
#include "loaders/convert/quantize_model.hpp"
#include "loaders/hub/model_files.hpp"

namespace tenon::library {
namespace {

const Mix& read_mix(std::string_view type) {
  if (const Mix* mix = find_mix(type)) return *mix;
  std::vector<std::string_view> names;
  for (const Mix& mix : known_mixes()) names.push_back(mix.name);
  fail(ErrorKind::invalid_argument, "the type (--type) is '{}', but must be one of {}", type,
       fmt::join(names, ", "));
}

QuantizeRecipe::Override read_override(const tenon_item& item) {
  const std::string_view pattern = required_text(item.name, "a tensor type's pattern");
  const std::string_view type = required_text(item.value, "a tensor type");
  std::vector<std::string_view> names;
  for (const Encoding* encoding : writable_encodings()) {
    if (!pattern.empty() && encoding == find_encoding(type))
      return {std::string(pattern), encoding};
    names.push_back(encoding->name);
  }
  fail(ErrorKind::invalid_argument,
       "a tensor type (--tensor-type) must be PATTERN=TYPE, not '{}={}'; the types are {}", pattern,
       type, fmt::join(names, ", "));
}

QuantizeRecipe read_recipe(const tenon_quantize_options& options, uint32_t threads) {
  QuantizeRecipe recipe{.mix = &read_mix(options.type != nullptr ? options.type : "Q4_K_M"),
                        .threads = threads};
  if (options.imatrix != nullptr) recipe.importance = required_path(options.imatrix, "imatrix");
  for (const tenon_item& item :
       array(options.tensor_types, options.tensor_type_count, "options.tensor_types")) {
    recipe.overrides.push_back(read_override(item));
  }
  return recipe;
}

/// Types are spelled as tenon_model_inspect spells them for the file.
Json describe(const std::vector<GgufTensorEntry>& tensors) {
  std::map<std::string, std::map<std::string, uint64_t>> types;
  uint64_t bytes = 0;
  uint64_t elements = 0;
  for (const GgufTensorEntry& tensor : tensors) {
    auto& total = types[upper_case(tensor.encoding->name)];
    total["tensors"] += 1;
    total["bytes"] += tensor.bytes();
    bytes += tensor.bytes();
    elements += tensor.bytes() / tensor.encoding->block_bytes * tensor.encoding->block_weights;
  }
  return {{"bytes", bytes}, {"elements", elements}, {"types", types}};
}

Json quantize(RuntimeState& runtime, std::string_view name, std::string_view out,
              const tenon_quantize_options& options) {
  const QuantizeRecipe recipe = read_recipe(options, runtime.threads->size());
  const tenon_load_options load = progress_options(options);
  OutputFile file{std::string(out)};
  const std::filesystem::path model = fetch_weights(runtime, name, load);
  const std::vector<std::filesystem::path> inputs = input_files(model, runtime.plugins.settings());
  file.spare(inputs);
  file.spare({&recipe.importance, 1});
  const auto progress = [&](uint64_t done, uint64_t total) {
    return report_progress(load, TENON_LOAD_QUANTIZING, "", done, total);
  };
  Json report = describe(quantize_model(model, recipe, file, progress, runtime.log));
  file.commit();
  // A pipe has no place beside it.
  if (const auto mmproj = hub::mmproj_name_for(out);
      std::filesystem::is_regular_file(std::filesystem::symlink_status(out)) &&
      write_mmproj(model, recipe, mmproj, inputs, progress, runtime.log)) {
    report["mmproj"] = mmproj.string();
  }
  return report;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_quantize_list_types(tenon_list* types) {
  return guarded([&] {
    cleared(types, "types");
    std::vector<OwnedItem> items;
    for (const tenon::Mix& mix : tenon::known_mixes()) {
      items.push_back({std::string(mix.name), std::string(mix.encoding)});
    }
    *types = export_list(items);
  });
}

tenon_error* tenon_quantize(tenon_runtime* runtime, const char* name, const char* out,
                            const tenon_quantize_options* options, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_quantize");
    *json = export_json(quantize(*state, required_text(name, "name"), required_path(out, "out"),
                                 read_struct(options, "options")));
  });
}
