#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/encoding.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// The keys and values of a GGUF file that is to be written.
class GgufFields {
 public:
  /// Takes bool, int32_t, uint32_t, float, std::string, or a std::vector of those or of bytes.
  template <class T>
  void set(const std::string& key, const T& value);
  void set_text(const std::string& key, std::string_view text) { set(key, std::string(text)); }

  /// Takes all of another file's, but for those that describe its own layout.
  void copy(const GgufMetadata& metadata);
  void erase_under(std::string_view prefix);

  const std::map<std::string, std::string>& encoded() const { return encoded_; }

 private:
  std::map<std::string, std::string> encoded_;  ///< Each value begins with its type.
};

struct GgufTensorEntry {
  std::string name;
  std::vector<uint64_t> shape;  ///< Outermost first.
  const Encoding* encoding = nullptr;

  uint64_t bytes() const;
};

/// All that precedes the tensors. Their data follows in this order, each with its padding.
std::string gguf_header(const GgufFields& fields, std::span<const GgufTensorEntry> tensors);

/// What follows so many bytes of data.
std::string gguf_padding(uint64_t bytes);

}  // namespace tenon
