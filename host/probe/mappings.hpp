#pragma once

#include <array>
#include <cstddef>
#include <set>
#include <string>

namespace tenon {

/// A copy of a process's memory map, which can lie in shared memory. It names the libraries that a
/// plugin had loaded even if the plugin then crashed. It stays empty on a system without /proc.
class Mappings {
 public:
  /// Copies the map of a process, or of this one. The second is safe in a signal handler.
  void copy_from(int process);
  void copy_own() { copy_file("/proc/self/maps"); }

  std::set<std::string> libraries() const;

 private:
  void copy_file(const char* path);

  size_t size_ = 0;
  std::array<char, 1 << 18> text_;
};

}  // namespace tenon
