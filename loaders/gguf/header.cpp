#include "loaders/gguf/header.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/support/error.hpp"
#include "loaders/files/wrong_content.hpp"
#include "loaders/gguf/tensor_types.hpp"

namespace tenon {
namespace {

// Each is over ten times what the largest published models need.
constexpr size_t max_header_bytes = size_t{256} << 20;
constexpr uint64_t max_keys = 1 << 16;
constexpr uint64_t max_tensors = 1 << 20;
constexpr size_t max_name_bytes = 1024;
constexpr int max_array_depth = 8;

constexpr uint32_t max_dimensions = 4;
constexpr uint32_t default_alignment = 32;

/// Reads a header from front to back. The format does not state its length, so the buffer grows.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {
    // Room for the largest vocabularies. Untouched pages cost nothing, and moving them would.
    buffer_.reserve(std::min<uint64_t>(file.size(), 32 << 20));
  }

  size_t position() const { return position_; }

  template <class... Args>
  [[noreturn]] void damaged(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorKind::invalid_file, "{} is damaged: {}", file_.name(),
         fmt::format(format, std::forward<Args>(args)...));
  }

  /// The result is valid until the next call.
  const char* take(uint64_t length) {
    if (length > buffer_.size() - position_) fetch(length);
    position_ += length;
    return buffer_.data() + position_ - length;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  uint64_t count(std::string_view what, uint64_t limit) {
    const auto value = number<uint64_t>();
    if (value > limit) damaged("it claims {} {}, and the limit is {}", value, what, limit);
    return value;
  }

  std::string name() {
    const uint64_t length = count("bytes in a name", max_name_bytes);
    return {take(length), length};
  }

  std::vector<char> release() {
    buffer_.resize(position_);
    return std::move(buffer_);
  }

 private:
  void fetch(uint64_t length) {
    file_.require(position_, length, "its header");
    if (length > max_header_bytes - position_) {
      damaged("its header is longer than {} bytes", max_header_bytes);
    }
    constexpr size_t step_bytes = size_t{256} << 10;
    const size_t have = buffer_.size();
    const auto want = std::max<uint64_t>(position_ + length, have + step_bytes);
    buffer_.resize(std::min<uint64_t>({want, file_.size(), max_header_bytes}));
    file_.read(have, std::as_writable_bytes(std::span(buffer_).subspan(have)));
  }

  const File& file_;
  std::vector<char> buffer_;
  size_t position_ = 0;
};

void check_signature(const File& file, Cursor& cursor) {
  if (std::string_view(cursor.take(4), 4) != "GGUF") {
    refuse_wrong_content(file, "a GGUF file");
    fail(ErrorKind::invalid_file, "{} is not a GGUF file: it does not begin with \"GGUF\"",
         file.name());
  }
  const auto version = cursor.number<uint32_t>();
  if (version == 2 || version == 3) return;
  if (version == 2 << 24 || version == 3 << 24) {
    fail(ErrorKind::unsupported, "{} is a big-endian GGUF file; get the little-endian one",
         file.name());
  }
  fail(ErrorKind::unsupported, "{} has GGUF version {}; versions 2 and 3 are supported",
       file.name(), version);
}

GgufType read_type(Cursor& cursor, std::string_view key) {
  const auto id = cursor.number<uint32_t>();
  if (id > static_cast<uint32_t>(GgufType::f64)) {
    cursor.damaged("key {} has the unknown value type {}", key, id);
  }
  return static_cast<GgufType>(id);
}

/// Steps over a value, which proves that all of it is in the buffer.
GgufMetadata::Entry locate_value(Cursor& cursor, std::string_view key, GgufType type, int depth) {
  GgufMetadata::Entry entry{.type = type, .is_array = type == GgufType::array, .count = 1};
  if (entry.is_array) {
    if (depth == max_array_depth) cursor.damaged("key {} nests arrays too deeply", key);
    entry.type = read_type(cursor, key);
    entry.count = cursor.count(fmt::format("elements in {}", key), max_header_bytes);
  }
  entry.offset = cursor.position();
  if (entry.type == GgufType::string) {
    for (uint64_t i = 0; i < entry.count; ++i) cursor.take(cursor.number<uint64_t>());
  } else if (entry.type == GgufType::array) {
    for (uint64_t i = 0; i < entry.count; ++i) locate_value(cursor, key, entry.type, depth + 1);
  } else {
    cursor.take(entry.count * scalar_bytes(entry.type));
  }
  entry.end = cursor.position();
  return entry;
}

GgufMetadata::Entries read_entries(Cursor& cursor, uint64_t count) {
  GgufMetadata::Entries entries;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string key = cursor.name();
    const GgufMetadata::Entry entry = locate_value(cursor, key, read_type(cursor, key), 0);
    if (!entries.emplace(key, entry).second) cursor.damaged("key {} appears twice", key);
  }
  return entries;
}

uint64_t tensor_bytes(const Cursor& cursor, const StoredTensor& tensor,
                      const GgufTensorType& type) {
  const uint64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (columns % type.block_weights != 0) {
    cursor.damaged("tensor {} has rows of {}, but {} comes in blocks of {}", tensor.name, columns,
                   type.name, type.block_weights);
  }
  const std::optional<uint64_t> weights = checked_product(tensor.shape);
  uint64_t bytes = 0;
  if (!weights || __builtin_mul_overflow(*weights / type.block_weights, type.block_bytes, &bytes)) {
    cursor.damaged("the size of tensor {} overflows", tensor.name);
  }
  return bytes;
}

/// The offset is still relative to the data, whose start is known only at the end of the table.
StoredTensor read_tensor(Cursor& cursor) {
  StoredTensor tensor{.name = cursor.name()};
  const auto dimensions = cursor.number<uint32_t>();
  if (dimensions > max_dimensions) {
    cursor.damaged("tensor {} claims {} dimensions", tensor.name, dimensions);
  }
  for (uint32_t i = 0; i < dimensions; ++i) tensor.shape.push_back(cursor.number<uint64_t>());
  std::ranges::reverse(tensor.shape);

  const auto id = cursor.number<uint32_t>();
  if (const GgufTensorType* type = find_gguf_tensor_type(id)) {
    tensor.type = type->name;
    tensor.bytes = tensor_bytes(cursor, tensor, *type);
  } else {
    tensor.type = fmt::format("GGUF type {}", id);
  }
  tensor.offset = cursor.number<uint64_t>();
  return tensor;
}

}  // namespace

GgufHeader read_gguf_header(const std::filesystem::path& path, GgufExtent extent) {
  const auto file = std::make_shared<const File>(path);
  Cursor cursor(*file);
  check_signature(*file, cursor);
  const uint64_t tensor_count = cursor.count("tensors", max_tensors);
  const uint64_t key_count = cursor.count("keys", max_keys);

  GgufHeader header;
  GgufMetadata::Entries entries = read_entries(cursor, key_count);
  for (uint64_t i = 0; i < tensor_count; ++i) header.tensors.push_back(read_tensor(cursor));
  const uint64_t end = cursor.position();
  header.metadata = GgufMetadata(file->name(), cursor.release(), std::move(entries));

  const uint64_t alignment =
      header.metadata.find<uint32_t>("general.alignment").value_or(default_alignment);
  if (!std::has_single_bit(alignment)) {
    cursor.damaged("general.alignment is {}, not a power of two", alignment);
  }
  const uint64_t data_start = (end + alignment - 1) / alignment * alignment;
  for (StoredTensor& tensor : header.tensors) {
    if (tensor.offset % alignment != 0 || tensor.offset > UINT64_MAX - data_start) {
      cursor.damaged("tensor {} has the misaligned or impossible offset {}", tensor.name,
                     tensor.offset);
    }
    tensor.offset += data_start;
    tensor.file = file;
    if (extent == GgufExtent::whole)
      file->require(tensor.offset, tensor.bytes, "tensor " + tensor.name);
  }
  check_no_overlap(header.tensors);
  return header;
}

}  // namespace tenon
