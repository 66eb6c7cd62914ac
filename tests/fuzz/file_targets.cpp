// Model files, importance matrices, images, and the small files that describe other things.

#include <algorithm>
#include <array>

#include "core/models/families.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "loaders/config/routing_profile.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/convert/importance_file.hpp"
#include "loaders/hub/listing.hpp"
#include "loaders/hub/repo_name.hpp"
#include "loaders/media/media_file.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/pin/pin.hpp"
#include "loaders/plugins/manifest.hpp"
#include "loaders/safetensors/safetensors.hpp"
#include "loaders/tokenizer/text_assets.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_model_folder.hpp"

namespace tenon::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t weight_bytes = 8 << 20;

/// A safetensors file with this JSON, and these bytes before its zeros.
fs::path write_safetensors(const fs::path& name, Bytes header, Bytes data = {}) {
  const uint64_t length = header.size();
  const std::string prefix(reinterpret_cast<const char*>(&length), sizeof length);
  return write_file(name, prefix + std::string(header).append(data), weight_bytes);
}

/// All that loading does before a device sees the weights.
void build_and_read(const Checkpoint& checkpoint) {
  const Program program = build_program(checkpoint);
  for (const Tensor& weight : program.graph().weights()) {
    std::vector<std::byte> row(weight.row_bytes());
    weight.read(0, row);
    weight.read(weight.rows - 1, row);
  }
}

}  // namespace

void gguf(Bytes input) {
  const fs::path path = write_file("model.gguf", input, input.size() % 8 == 7 ? 0 : weight_bytes);
  accepts([&] { build_and_read(load_checkpoint(path, {})); });
  accepts([&] { load_text_assets(path, {}).tokenizer->encode("a <s> é 日本\n\n 12", true); });
}

void safetensors(Bytes input) {
  accepts([&] { read_safetensors_file(write_file("raw.safetensors", input)); });
  const std::vector<Bytes> parts = parts_of(input, 3);
  write_file("folder/config.json", parts[0]);
  const fs::path weights = write_safetensors("folder/model.safetensors", parts[1], parts[2]);
  accepts([&] { build_and_read(load_checkpoint(weights.parent_path(), {})); });
}

void adapter(Bytes input) {
  static const testing::TinyModelFolder folder;
  static const Checkpoint base = load_checkpoint(folder.path(), {});
  const auto apply = [](const fs::path& path) {
    Checkpoint adapted = base;
    adapted.adapters.push_back(load_adapter("adapter", path, base));
    build_and_read(adapted);
  };
  if (input.starts_with("GGUF")) {
    accepts([&] { apply(write_file("adapter.gguf", input, weight_bytes)); });
    return;
  }
  const std::vector<Bytes> parts = parts_of(input, 2);
  write_file("peft/adapter_config.json", parts[0]);
  const fs::path weights = write_safetensors("peft/adapter_model.safetensors", parts[1]);
  accepts([&] { apply(weights.parent_path()); });
}

void imatrix(Bytes input) {
  accepts([&] {
    for (const auto& [name, entry] : read_importance(write_file("imatrix", input)).entries) {
      for (size_t matrix = 0; matrix < entry.counts.size(); ++matrix) {
        promise(std::ranges::all_of(entry.weights_of(matrix), [](float x) { return x > 0; }),
                "each weight is positive");
      }
    }
  });
}

void image(Bytes input) {
  accepts([&] {
    const std::shared_ptr<const Media> media = open_image("it", input, nullptr);
    media->decode(std::array<uint32_t, 1>{0}, [&](const Image& decoded) {
      promise(decoded.size == media->size, "an image has the size that it stated");
    });
  });
}

void manifests(Bytes input) {
  const fs::path path = write_file("manifest.toml", input);
  Settings settings;
  hub::Listing listing;
  accepts([&] { read_manifest(path); });
  accepts([&] { apply_config_file(settings, {path}); });
  accepts([&] { Pinner::names_in(path); });
  accepts([&] { read_routing_profile(path); });
  accepts([&] { hub::RepoName::parse(input); });
  accepts([&] { hub::parse_commit(input); });
  if (hub::parse_saved_listing(input)) note("accepted");
  accepts([&] { hub::parse_shard_names(input); });
  if (!accepts([&] { hub::parse_tree_page(input, listing); })) return;
  for (const auto& [name, file] : listing) {
    promise(("cache" / fs::path(name)).lexically_normal().string().starts_with("cache/"),
            "a remote name stays in the cache");
  }
}

}  // namespace tenon::fuzz
