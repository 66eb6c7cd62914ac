#include "loaders/gguf/gguf_file.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/support/error.hpp"
#include "loaders/gguf/ollama.hpp"

namespace tenon {
namespace {

/// A file's place in a split model. Merging shards leaves a count of 0.
struct Shard {
  uint32_t index;
  uint32_t count;

  bool operator==(const Shard&) const = default;
  std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count); }
};

Shard shard_of(const GgufMetadata& metadata) {
  const uint32_t count = metadata.find<uint32_t>("split.count").value_or(1);
  if (count <= 1) return {0, 1};
  const auto index = metadata.get<uint32_t>("split.no");
  if (index >= count) {
    fail(ErrorKind::invalid_file, "{} is damaged: split.no is {}, but split.count is {}",
         metadata.source(), index, count);
  }
  return {index, count};
}

/// The path without its shard suffix.
std::string common_stem(const std::string& path, Shard shard) {
  const std::string suffix = shard.suffix();
  if (!path.ends_with(suffix)) {
    fail(ErrorKind::invalid_file,
         "{} is shard {} of {}, and the others are found by name: rename it to end in {}", path,
         shard.index + 1, shard.count, suffix);
  }
  return path.substr(0, path.size() - suffix.size());
}

GgufHeader read_shard(const std::string& stem, Shard expected) {
  const std::string path = stem + expected.suffix();
  if (!is_present(path)) {
    fail(ErrorKind::not_found, "shard {} is missing; download all {} shards into one folder", path,
         expected.count);
  }
  GgufHeader header = read_gguf_header(path);
  if (const Shard shard = shard_of(header.metadata); shard != expected) {
    fail(ErrorKind::invalid_file, "{} holds shard {} of {}, against its name; download it again",
         path, shard.index + 1, shard.count);
  }
  return header;
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path, GgufExtent extent) {
  GgufHeader given = read_gguf_header(path, extent);
  const Shard shard = extent == GgufExtent::whole ? shard_of(given.metadata) : Shard{0, 1};
  const std::string stem = shard.count > 1 ? common_stem(path.string(), shard) : "";
  for (uint32_t index = 0; index < shard.count; ++index) {
    GgufHeader header =
        index == shard.index ? std::exchange(given, {}) : read_shard(stem, {index, shard.count});
    shards_.emplace_back(header.metadata.source());
    if (index == 0) metadata_ = std::move(header.metadata);
    std::ranges::move(header.tensors, std::back_inserter(tensors_));
  }

  const auto expected = metadata_.find<uint64_t>("split.tensors.count");
  if (shard.count > 1 && expected && *expected != tensors_.size()) {
    fail(ErrorKind::invalid_file,
         "the shards of {} hold {} tensors, not {}; download them all again, from one source",
         metadata_.source(), tensors_.size(), *expected);
  }
  check_unique_names(tensors_);
}

GgufFile GgufFile::of_model(const std::filesystem::path& path, GgufExtent extent) {
  GgufFile file(path, extent);
  translate_from_ollama(file.metadata_, file.tensors_);
  return file;
}

}  // namespace tenon
