#include "loaders/safetensors/safetensors.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/json_file.hpp"
#include "loaders/files/wrong_content.hpp"

namespace tenon {
namespace {

constexpr uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

struct ElementType {
  std::string_view name;
  uint64_t bytes;
};

constexpr auto element_types = std::to_array<ElementType>({
    {"BOOL", 1},
    {"U8", 1},
    {"I8", 1},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
    {"F8_E8M0", 1},
    {"U16", 2},
    {"I16", 2},
    {"F16", 2},
    {"BF16", 2},
    {"U32", 4},
    {"I32", 4},
    {"F32", 4},
    {"U64", 8},
    {"I64", 8},
    {"F64", 8},
});

[[noreturn]] void fail_damaged(const StoredTensor& tensor, std::string_view fault) {
  fail(ErrorKind::invalid_file, "{} is damaged: tensor {} {}", tensor.file->name(), tensor.name,
       fault);
}

/// The file begins with the header's length, and the header with a brace.
std::string read_header(const File& file) {
  uint64_t length = 0;
  char first = 0;
  file.require(0, sizeof length + 1, "its header");
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  file.read(sizeof length, std::as_writable_bytes(std::span(&first, 1)));
  if (first != '{' || length == 0 || length > max_header_bytes) {
    refuse_wrong_content(file, "a safetensors file");
    fail(ErrorKind::invalid_file, "{} is not a safetensors file; download it again", file.name());
  }
  file.require(sizeof length, length, "its header");
  std::string text(length, '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(text)));
  return text;
}

/// A type that is newer than the table passes: whoever needs the tensor refuses it by name.
void check_size(const StoredTensor& tensor) {
  const auto* type = std::ranges::find(element_types, tensor.type, &ElementType::name);
  if (type == element_types.end()) return;
  if (tensor.bytes % type->bytes != 0 ||
      checked_product(tensor.shape) != tensor.bytes / type->bytes) {
    fail_damaged(tensor, fmt::format("has {} bytes, against its shape and type", tensor.bytes));
  }
}

StoredTensor read_entry(const std::shared_ptr<const File>& file, uint64_t data_start,
                        std::string_view name, JsonField entry) {
  StoredTensor tensor{.name = std::string(name), .file = file};
  tensor.type = entry["dtype"].string();
  tensor.shape = entry["shape"].counts();

  const std::vector<uint64_t> range = entry["data_offsets"].counts();
  if (range.size() != 2 || range[0] > range[1]) entry["data_offsets"].reject("a start and an end");
  tensor.offset = data_start + range[0];
  tensor.bytes = range[1] - range[0];
  check_size(tensor);
  file->require(tensor.offset, tensor.bytes, "tensor " + tensor.name);
  return tensor;
}

/// For each shard's file name, the tensors that the index puts there.
std::map<std::string, std::vector<std::string>> read_index(const std::filesystem::path& path) {
  const JsonDocument index(path);
  if (index["weight_map"].is_off())
    fail(ErrorKind::invalid_file, "{} has no weight_map", path.string());
  std::map<std::string, std::vector<std::string>> shards;
  index["weight_map"].for_each_member([&](std::string_view tensor, JsonField home) {
    const auto name = home.get<std::string>();
    if (name.empty() || name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos)
      home.reject("the name of a file in its folder");
    shards[name].emplace_back(tensor);
  });
  return shards;
}

std::vector<StoredTensor> read_shards(const std::filesystem::path& index) {
  const auto shards = read_index(index);
  std::vector<StoredTensor> tensors;
  for (const auto& [file_name, promised] : shards) {
    const std::filesystem::path path = index.parent_path() / file_name;
    if (!is_present(path)) {
      fail(ErrorKind::not_found, "shard {} is missing; download all {} shards into one folder",
           path.string(), shards.size());
    }
    std::vector<StoredTensor> found = read_safetensors_file(path);
    for (const std::string& name : promised) {
      if (!std::ranges::binary_search(found, name, {}, &StoredTensor::name)) {
        fail(ErrorKind::invalid_file,
             "{} lacks tensor {}, which the index puts there; download the model again",
             path.string(), name);
      }
    }
    std::ranges::move(found, std::back_inserter(tensors));
  }
  check_unique_names(tensors);
  return tensors;
}

}  // namespace

std::vector<StoredTensor> read_safetensors_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  const std::string text = read_header(*file);
  const std::string source = "the header of " + file->name();
  const JsonDocument header(parse_json(text, source), source);
  std::vector<StoredTensor> tensors;
  header.root().for_each_member([&](std::string_view name, JsonField entry) {
    if (name != "__metadata__")
      tensors.push_back(read_entry(file, sizeof(uint64_t) + text.size(), name, entry));
  });
  check_no_overlap(tensors);
  return tensors;
}

std::vector<StoredTensor> read_safetensors_folder(const std::filesystem::path& folder) {
  if (const auto single = folder / "model.safetensors"; is_present(single)) {
    return read_safetensors_file(single);
  }
  if (const auto index = folder / "model.safetensors.index.json"; is_present(index)) {
    return read_shards(index);
  }
  if (is_present(folder / "pytorch_model.bin") ||
      is_present(folder / "pytorch_model.bin.index.json")) {
    fail(ErrorKind::unsupported,
         "{} holds its weights as PyTorch pickles (pytorch_model.bin); save them as safetensors",
         folder.string());
  }
  fail(ErrorKind::not_found,
       "{} has no weights: it holds neither model.safetensors nor model.safetensors.index.json",
       folder.string());
}

}  // namespace tenon
