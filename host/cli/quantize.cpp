#include <map>

#include <fmt/format.h>

#include "core/quantize/encode.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/model_source.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/settings.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

QuantizeRecipe::Override parse_override(const std::string& text) {
  const size_t mark = text.rfind('=');
  const Encoding* named =
      mark != std::string::npos && mark > 0 ? find_encoding(text.substr(mark + 1)) : nullptr;
  std::vector<std::string_view> names;
  for (const Encoding* encoding : writable_encodings()) {
    if (encoding == named) return {text.substr(0, mark), named};
    names.push_back(encoding->name);
  }
  fail(ErrorKind::invalid_argument,
       "--tensor-type must be PATTERN=TYPE, not '{}'; the types are {}", text,
       fmt::join(names, ", "));
}

std::string summary_of(const std::vector<GgufTensorEntry>& tensors) {
  std::map<std::string_view, size_t> counts;
  uint64_t bytes = 0;
  uint64_t weights = 0;
  for (const GgufTensorEntry& tensor : tensors) {
    ++counts[tensor.encoding->name];
    bytes += tensor.bytes();
    weights += tensor.bytes() / tensor.encoding->block_bytes * tensor.encoding->block_weights;
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} {}", count, name));
  return fmt::format("{}, {:.2f} bits a weight; tensors: {}", size_text(bytes),
                     8.0 * bytes / weights, fmt::join(parts, ", "));
}

}  // namespace

std::string mix_names() {
  std::vector<std::string_view> names;
  for (const Mix& mix : known_mixes()) names.push_back(mix.name);
  return fmt::to_string(fmt::join(names, ", "));
}

void quantize(const QuantizeOptions& options, Console& console) {
  const Settings settings = read_settings(options.model, console);
  QuantizeRecipe recipe{.mix = find_mix(options.type),
                        .importance = options.importance,
                        .threads = thread_count(settings)};
  if (recipe.mix == nullptr)
    fail(ErrorKind::invalid_argument, "--type is '{}', but must be one of {}", options.type,
         mix_names());
  for (const std::string& text : options.overrides)
    recipe.overrides.push_back(parse_override(text));

  catch_termination();
  OutputFile file(options.out);
  const std::filesystem::path model = locate_weights(options.model.name, settings, console);
  file.spare(inputs_of(model, settings, {recipe.importance, options.model.config_file}));
  const std::vector<GgufTensorEntry> tensors =
      quantize_model(model, recipe, file, quantizing_progress(console), console.log());
  file.commit();
  console.end_progress();
  console.log().info("wrote {}: {}", options.out, summary_of(tensors));
}

}  // namespace tenon::cli
