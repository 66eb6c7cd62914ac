#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "loaders/gguf/metadata.hpp"

// GGUF put together byte by byte, so that tests can say what no real writer would.

namespace tenon::testing {

template <class... Numbers>
std::string raw(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

inline std::string counted(std::string_view text) {
  return raw(uint64_t{text.size()}).append(text);
}
inline std::string gguf_u32(uint32_t value) { return raw(GgufType::u32, value); }
inline std::string gguf_f32(float value) { return raw(GgufType::f32, value); }
inline std::string gguf_text(std::string_view text) {
  return raw(GgufType::string) + counted(text);
}

inline std::string gguf_array(GgufType type, uint64_t count, const std::string& elements) {
  return raw(GgufType::array, type, count) + elements;
}

struct GgufBytes {
  struct Tensor {
    std::string name;
    std::vector<uint64_t> dimensions;  ///< Innermost first.
    uint32_t type = 0;
    uint64_t offset = 0;
  };

  std::map<std::string, std::string> keys;  ///< Values begin with their type.
  std::vector<Tensor> tensors;
  std::string data;
  size_t alignment = 32;

  void add(std::string name, std::vector<uint64_t> dimensions, const std::string& bytes,
           uint32_t type = 0) {
    pad(data);
    tensors.push_back({std::move(name), std::move(dimensions), type, data.size()});
    data += bytes;
  }

  std::string str() const {
    std::string out = "GGUF" + raw(uint32_t{3}, uint64_t{tensors.size()}, uint64_t{keys.size()});
    for (const auto& [key, value] : keys) out += counted(key) + value;
    for (const Tensor& tensor : tensors) {
      out += counted(tensor.name) + raw(static_cast<uint32_t>(tensor.dimensions.size()));
      for (const uint64_t size : tensor.dimensions) out += raw(size);
      out += raw(tensor.type, tensor.offset);
    }
    if (!tensors.empty()) pad(out);
    return out + data;
  }

  void pad(std::string& bytes) const {
    bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  }
};

}  // namespace tenon::testing
