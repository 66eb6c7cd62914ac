#pragma once

#include <filesystem>
#include <string>

namespace tenon {

struct Assignment;

/// A LoRA adapter to load with a model.
struct AdapterSource {
  std::string name;
  std::filesystem::path path;
};

/// Reads a list of PATH or NAME=PATH. An adapter without a name gets its file's or folder's.
void assign_adapters(const Assignment& a);

}  // namespace tenon
