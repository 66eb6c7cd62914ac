#include "loaders/convert/gguf_model.hpp"

#include <algorithm>
#include <tuple>

#include "core/models/families.hpp"
#include "core/models/family.hpp"
#include "core/models/vision/vision_config.hpp"
#include "core/support/error.hpp"
#include "loaders/convert/gguf_layout.hpp"
#include "loaders/convert/mmproj_content.hpp"
#include "loaders/files/file.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/model/tensor_names.hpp"
#include "loaders/model/tensor_readers.hpp"
#include "loaders/tokenizer/gguf_export.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

GgufContent::Weight weight_of(const std::string& key, const Tensor& tensor,
                              const ModelConfig& config) {
  if (form_of(key, gguf_naming(config)) == TensorForm::filter) {
    const uint32_t taps = config.conv_kernel;
    const uint32_t channels = tensor.columns / taps;
    const std::vector<float> by_tap = read_floats(tensor);
    std::vector<float> by_channel(by_tap.size());
    for (size_t i = 0; i < by_tap.size(); ++i)
      by_channel[i] = by_tap[i % taps * channels + i / taps];
    return {tensor_from_floats(tensor.name, by_channel), {channels, taps}};
  }
  if (form_of(key, gguf_naming(config)) == TensorForm::stack) {
    const uint32_t count =
        key.find(".experts.") != std::string::npos ? config.experts.count : config.heads;
    return {tensor, {count, tensor.rows / count, tensor.columns}};
  }
  if (tensor.rows == 1) return {tensor, {tensor.columns}};
  return {tensor, {tensor.rows, tensor.columns}};
}

/// A folder in the hub's cache is named by its commit.
std::string name_of(const fs::path& folder) {
  const fs::path own = fs::weakly_canonical(folder);
  const std::string repo = own.parent_path().parent_path().filename().string();
  return repo.starts_with("models--") ? repo.substr(repo.rfind("--") + 2) : own.filename().string();
}

void read_folder(const fs::path& folder, const Checkpoint& checkpoint, GgufContent& content,
                 const Log& log) {
  add_gguf_settings(checkpoint, content);
  content.fields.set_text("general.type", "model");
  content.fields.set_text("general.name", name_of(folder));
  try {
    export_text_assets(folder, checkpoint.config, content.fields, log);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    log.warn("the result will take only token ids: {}", error.what());
    content.fields.set_text("tokenizer.ggml.model", "none");
  }
  for (const auto& [key, tensor] : checkpoint.tensors)
    content.weights.push_back(weight_of(key, tensor, checkpoint.config));
  // Layer by layer, so that loading reads the file from front to back.
  std::ranges::sort(content.weights, {}, [](const GgufContent::Weight& weight) {
    const std::string& name = weight.rows.name;
    return std::pair(name.starts_with("blk.") ? std::stoi(name.substr(4)) : -1,
                     std::string_view(name));
  });
}

void read_file(const fs::path& path, GgufContent& content) {
  const GgufFile file(path);
  content.fields.copy(file.metadata());
  for (const StoredTensor& stored : file.tensors()) {
    const Encoding* encoding = weight_encoding_of(stored);
    if (encoding != nullptr && encoding->is_grouped()) {
      const auto form = stored.shape.size() == 3 ? TensorForm::stack : TensorForm::plain;
      content.weights.push_back({open_tensor(stored, *encoding, form), stored.shape});
      continue;
    }
    if (encoding == nullptr) encoding = find_integer_encoding(stored.type);
    const uint64_t columns = stored.shape.empty() ? 1 : stored.shape.back();
    if (encoding == nullptr || stored.bytes == 0 || columns > INT32_MAX ||
        stored.bytes / encoding->row_bytes(columns) > INT32_MAX) {
      fail(ErrorKind::unsupported, "{}: the tensor {} ({}) cannot be read", path.string(),
           stored.name, stored.type);
    }
    const size_t row_bytes = encoding->row_bytes(columns);
    content.weights.push_back(
        {{stored.name, encoding, static_cast<uint32_t>(stored.bytes / row_bytes),
          static_cast<uint32_t>(columns), stored_rows(stored, row_bytes)},
         stored.shape});
  }
}

}  // namespace

const GgufContent::Weight* GgufContent::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(weights, [&](const Weight& weight) { return weight.rows.name == name; });
  return found != weights.end() ? &*found : nullptr;
}

Checkpoint load_in_gguf_layout(const fs::path& gguf_file_or_folder, const Log& log) {
  Checkpoint checkpoint = load_checkpoint(gguf_file_or_folder, log);
  std::ignore = build_program(checkpoint);  // It checks every shape.
  return is_folder(gguf_file_or_folder) ? in_gguf_layout(std::move(checkpoint)) : checkpoint;
}

GgufContent read_as_gguf(const fs::path& gguf_file_or_folder, const Log& log) {
  Checkpoint checkpoint = load_in_gguf_layout(gguf_file_or_folder, log);
  if (const auto mmproj = read_as_mmproj(gguf_file_or_folder, {})) {
    checkpoint.config.images.deepstack_layers = vision_of(mmproj->config).deepstack.size();
  }
  GgufContent content{.config = checkpoint.config,
                      .guessed_importance = guess_importance(build_program(checkpoint).graph())};
  is_folder(gguf_file_or_folder) ? read_folder(gguf_file_or_folder, checkpoint, content, log)
                                 : read_file(gguf_file_or_folder, content);
  return content;
}

}  // namespace tenon
