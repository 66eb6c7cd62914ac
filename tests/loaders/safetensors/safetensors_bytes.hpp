#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace tenon::testing {

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

struct SafetensorsEntry {
  std::string name;
  std::string shape;  ///< "2, 3".
  std::string data;
  std::string type = "F32";
};

inline std::string safetensors_bytes(const std::vector<SafetensorsEntry>& entries) {
  std::string header = R"({"__metadata__": {"format": "pt"})";
  std::string data;
  for (const SafetensorsEntry& entry : entries) {
    header += fmt::format(R"(, "{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}, {}]}})",
                          entry.name, entry.type, entry.shape, data.size(),
                          data.size() + entry.data.size());
    data += entry.data;
  }
  return safetensors_bytes(header + "}  ", data);
}

}  // namespace tenon::testing
