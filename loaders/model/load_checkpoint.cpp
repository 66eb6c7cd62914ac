#include "loaders/model/load_checkpoint.hpp"

#include <algorithm>
#include <vector>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/model/gguf_config.hpp"
#include "loaders/model/hf_config.hpp"
#include "loaders/model/pooling_config.hpp"
#include "loaders/model/tensor_names.hpp"
#include "loaders/quantized/convert_quantized.hpp"
#include "loaders/safetensors/safetensors.hpp"

namespace tenon {
namespace {

constexpr const char* embedding_role = "token_embedding.weight";
constexpr const char* head_role = "head.weight";

/// Drops a head that is a copy of the embedding, and says whether the two are now tied.
bool tie_if_equal(Checkpoint& checkpoint) {
  auto& tensors = checkpoint.tensors;
  const auto head = tensors.find(head_role);
  const auto embedding = tensors.find(embedding_role);
  if (head == tensors.end()) return true;
  if (embedding == tensors.end() || !same_contents(head->second, embedding->second)) return false;
  tensors.erase(head);
  return true;
}

/// As in transformers, either of the two matrices may be the one that is stored, and if both are
/// and they differ, the file wins over the config.
void tie_as_configured(Checkpoint& checkpoint, const Log& log) {
  auto& tensors = checkpoint.tensors;
  if (!tensors.contains(embedding_role) && tensors.contains(head_role)) {
    tensors.emplace(embedding_role, tensors.extract(head_role).mapped());
  } else if (!tie_if_equal(checkpoint)) {
    log.warn("{}: config.json sets tie_word_embeddings, but {} differs from {}; using both, untied",
             checkpoint.source, tensors.at(head_role).name, tensors.at(embedding_role).name);
  }
}

/// Graph builders use the biases that they find, so only the loader can tell a wrong one.
void check_biases(const Checkpoint& checkpoint, const BiasRule& rule) {
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    for (const std::string_view role : rule.flag.roles) {
      const auto weight = checkpoint.tensors.find(fmt::format("layers.{}.{}.weight", layer, role));
      const bool found = checkpoint.tensors.contains(fmt::format("layers.{}.{}.bias", layer, role));
      if (weight != checkpoint.tensors.end() && found != rule.expected) {
        fail(ErrorKind::invalid_file, "{}: {} is {} in config.json, but {} has {} bias",
             checkpoint.source, rule.flag.key, rule.expected, weight->second.name,
             found ? "a" : "no");
      }
    }
  }
}

Checkpoint load_folder(const std::filesystem::path& folder, const Log& log) {
  if (!is_present(folder / "config.json")) {
    fail(ErrorKind::not_found,
         "{} has no config.json, so it is not a Hugging Face model; if the model is a GGUF file, "
         "give that file's path",
         folder.string());
  }
  const HfConfig config = read_hf_config(folder / "config.json", read_pooling_config(folder));
  Checkpoint checkpoint{folder.string(), config.model};
  const NamingScheme naming = hf_naming(config.model);
  std::vector<StoredTensor> stored = read_safetensors_folder(folder);
  // Before converting, since an image encoder may be quantized in a way that we cannot read.
  std::erase_if(stored, [&](const StoredTensor& tensor) { return is_spare(tensor.name, naming); });
  for (uint32_t draft = 0; draft < config.draft_layers; ++draft) {
    const std::string layer = fmt::format(".layers.{}.", config.model.layers + draft);
    std::erase_if(stored, [&](const StoredTensor& tensor) { return contains(tensor.name, layer); });
  }
  stored = convert_quantized(std::move(stored), folder, log);
  std::ranges::move(read_dense_modules(folder), std::back_inserter(stored));
  checkpoint.tensors = assign_roles(stored, naming, checkpoint.source);
  if (const auto hook = family_of(config.model).hf.after_tensors) hook(checkpoint);

  if (config.tied == true) tie_as_configured(checkpoint, log);
  if (config.tied == false && !checkpoint.config.embedding &&
      !checkpoint.tensors.contains(head_role)) {
    fail(ErrorKind::invalid_file,
         "{} lacks lm_head.weight, and its config.json does not set tie_word_embeddings",
         checkpoint.source);
  }
  keep_answer_rows(folder, checkpoint);
  for (const BiasRule& rule : config.biases) check_biases(checkpoint, rule);
  if (is_present(folder / "adapter_model.safetensors")) {
    // Whether the weights have it merged in already cannot be told.
    log.warn("{} also holds an adapter, which applies only if it is given as one (--lora)",
             checkpoint.source);
  }
  return checkpoint;
}

/// True only for the factors that the config has read, so that an unused set is an error.
bool holds_rope_factors(std::string_view name, const RopeConfig& rope) {
  if (rope.long_divisors.empty()) return !rope.divisors.empty() && name == "rope_freqs.weight";
  return name == "rope_factors_short.weight" || name == "rope_factors_long.weight";
}

/// Without RoPE's factors, and the layers that draft tokens (MTP).
std::vector<StoredTensor> language_model_weights(const GgufFile& file, const GgufConfig& config) {
  std::vector<StoredTensor> kept(file.tensors().begin(), file.tensors().end());
  const auto drop = [&](std::string_view prefix) {
    std::erase_if(kept,
                  [&](const StoredTensor& tensor) { return tensor.name.starts_with(prefix); });
  };
  std::erase_if(kept, [&](const StoredTensor& tensor) {
    return holds_rope_factors(tensor.name, config.model.rope);
  });
  for (uint32_t block = config.model.layers; block < config.blocks; ++block) {
    drop(fmt::format("blk.{}.", block));
  }
  return kept;
}

Checkpoint load_gguf(const std::filesystem::path& path) {
  const auto file = GgufFile::of_model(path);
  const GgufConfig config = read_gguf_config(file);
  Checkpoint checkpoint{path.string(), config.model};
  checkpoint.tensors = assign_roles(language_model_weights(file, config), gguf_naming(config.model),
                                    checkpoint.source);
  if (const auto hook = family_of(config.model).gguf.after_tensors) hook(checkpoint);
  tie_if_equal(checkpoint);
  return checkpoint;
}

}  // namespace

void require_supported(const std::filesystem::path& gguf_start_or_folder) {
  const std::filesystem::path& path = gguf_start_or_folder;
  try {
    if (is_folder(path)) {
      read_hf_config(path / "config.json", read_pooling_config(path));
      require_supported_quantization(path);
      return;
    }
    const auto file = GgufFile::of_model(path, GgufExtent::start);
    const GgufConfig config = read_gguf_config(file);
    assign_roles(language_model_weights(file, config), gguf_naming(config.model), path.string());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::unsupported) throw;
  }
}

Checkpoint load_checkpoint(const std::filesystem::path& gguf_file_or_folder, const Log& log) {
  const std::filesystem::path& path = gguf_file_or_folder;
  std::error_code ignored;  // Opening it as a file says what is wrong.
  if (std::filesystem::is_directory(path, ignored)) return load_folder(path, log);
  if (path.extension() == ".safetensors" || path.filename() == "config.json") {
    fail(ErrorKind::invalid_argument, "{} is only part of a model; give the folder that holds it",
         path.string());
  }
  return load_gguf(path);
}

}  // namespace tenon
