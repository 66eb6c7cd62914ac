#include "loaders/plugins/loaded_libraries.hpp"

#include <link.h>

namespace tenon {

std::set<std::string> loaded_libraries() {
  std::set<std::string> paths;
  const auto add = [](dl_phdr_info* library, size_t /*size*/, void* set) {
    if (library->dlpi_name[0] == '/') {
      static_cast<std::set<std::string>*>(set)->emplace(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace tenon
