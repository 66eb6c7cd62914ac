#include "host/probe/mappings.hpp"

#include <string_view>

#include "core/support/descriptor.hpp"
#include "loaders/config/config_value.hpp"

namespace tenon {

void Mappings::copy_from(int process) {
  copy_file(("/proc/" + std::to_string(process) + "/maps").c_str());
}

void Mappings::copy_file(const char* path) {
  const Descriptor file(::open(path, O_RDONLY | O_CLOEXEC));
  size_ = 0;
  while (size_ < text_.size()) {
    const ssize_t count = ::read(file.get(), &text_[size_], text_.size() - size_);
    if (count <= 0) break;
    size_ += count;
  }
}

std::set<std::string> Mappings::libraries() const {
  std::set<std::string> paths;
  for (const std::string_view line : split({text_.data(), size_}, '\n')) {
    const size_t path = line.find('/');
    if (line.find(".so", path) != std::string_view::npos) paths.emplace(line.substr(path));
  }
  return paths;
}

}  // namespace tenon
