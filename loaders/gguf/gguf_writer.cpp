#include "loaders/gguf/gguf_writer.hpp"

#include <functional>
#include <numeric>
#include <ranges>
#include <type_traits>

#include "loaders/gguf/tensor_types.hpp"

namespace tenon {
namespace {

constexpr uint32_t written_version = 3;
constexpr uint64_t written_alignment = 32;

template <class T>
constexpr GgufType type_of = std::is_same_v<T, bool>          ? GgufType::boolean
                             : std::is_same_v<T, uint8_t>     ? GgufType::u8
                             : std::is_same_v<T, int32_t>     ? GgufType::i32
                             : std::is_same_v<T, uint32_t>    ? GgufType::u32
                             : std::is_same_v<T, uint64_t>    ? GgufType::u64
                             : std::is_same_v<T, float>       ? GgufType::f32
                             : std::is_same_v<T, std::string> ? GgufType::string
                                                              : GgufType::array;

template <class T>
void append(std::string& out, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    append(out, uint64_t{value.size()});
    out += value;
  } else {
    append(out, type_of<typename T::value_type>);
    append(out, uint64_t{value.size()});
    for (const auto& item : value) append<typename T::value_type>(out, item);
  }
}

}  // namespace

template <class T>
void GgufFields::set(const std::string& key, const T& value) {
  std::string& out = encoded_[key] = {};
  append(out, type_of<T>);
  append(out, value);
}

template void GgufFields::set(const std::string&, const bool&);
template void GgufFields::set(const std::string&, const int32_t&);
template void GgufFields::set(const std::string&, const uint32_t&);
template void GgufFields::set(const std::string&, const float&);
template void GgufFields::set(const std::string&, const std::string&);
template void GgufFields::set(const std::string&, const std::vector<bool>&);
template void GgufFields::set(const std::string&, const std::vector<uint8_t>&);
template void GgufFields::set(const std::string&, const std::vector<int32_t>&);
template void GgufFields::set(const std::string&, const std::vector<uint32_t>&);
template void GgufFields::set(const std::string&, const std::vector<uint64_t>&);
template void GgufFields::set(const std::string&, const std::vector<float>&);
template void GgufFields::set(const std::string&, const std::vector<std::string>&);

void GgufFields::copy(const GgufMetadata& metadata) {
  for (const auto& [key, entry] : metadata.entries()) {
    if (key == "general.alignment" || key.starts_with("split.")) continue;
    std::string& out = encoded_[key] = {};
    if (entry.is_array) append(out, GgufType::array);
    append(out, entry.type);
    if (entry.is_array) append(out, entry.count);
    out += metadata.bytes_of(entry);
  }
}

void GgufFields::erase_under(std::string_view prefix) {
  std::erase_if(encoded_, [&](const auto& field) { return field.first.starts_with(prefix); });
}

uint64_t GgufTensorEntry::bytes() const {
  return encoding->row_bytes(
      std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
}

std::string gguf_header(const GgufFields& fields, std::span<const GgufTensorEntry> tensors) {
  std::string out = "GGUF";
  append(out, written_version);
  append(out, uint64_t{tensors.size()});
  append(out, uint64_t{fields.encoded().size()});
  // The hub shows a file from its first bytes, so the vocabulary goes last.
  for (const bool is_last : {false, true}) {
    for (const auto& [key, value] : fields.encoded()) {
      if (key.starts_with("tokenizer.") != is_last) continue;
      append(out, key);
      out += value;
    }
  }
  uint64_t offset = 0;
  for (const GgufTensorEntry& tensor : tensors) {
    append(out, tensor.name);
    append(out, static_cast<uint32_t>(tensor.shape.size()));
    for (const uint64_t size : std::views::reverse(tensor.shape)) append(out, size);
    append(out, gguf_tensor_type_of(*tensor.encoding).id);
    append(out, offset);
    offset += tensor.bytes() + gguf_padding(tensor.bytes()).size();
  }
  return out + gguf_padding(out.size());
}

std::string gguf_padding(uint64_t bytes) {
  std::string zeros(-bytes % written_alignment, '\0');
  return zeros;
}

}  // namespace tenon
