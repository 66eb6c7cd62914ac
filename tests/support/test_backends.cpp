#include "tests/support/test_backends.hpp"

#include <string>

#include <dlfcn.h>

#include "core/support/error.hpp"

namespace tenon::testing {

const tenon_backend& plugin_table(std::string_view name) {
  const char* folder = name == "discrete" ? TENON_TEST_PLUGINS : TENON_BUILT_PLUGINS;
  const std::string path =
      name.ends_with(".so") ? std::string(name) : fmt::format("{}/libtenon-{}.so", folder, name);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::not_found, "{}", dlerror());
  return *reinterpret_cast<const tenon_backend* (*)()>(dlsym(library, TENON_BACKEND_ENTRY))();
}

std::shared_ptr<Backend> load_backend(std::string_view name, uint32_t threads,
                                      const BackendOptions& options) {
  return load_backend(name, std::make_shared<ThreadPool>(threads), options);
}

std::shared_ptr<Backend> load_backend(std::string_view name, std::shared_ptr<ThreadPool> threads,
                                      const BackendOptions& options) {
  return std::make_shared<Backend>(plugin_table(name), std::move(threads), Log{}, options);
}

std::shared_ptr<ThreadPool> two_socket_pool(uint32_t threads) {
  return std::make_shared<ThreadPool>(
      threads, Topology(fmt::format("package:2 numa:1 core:{} pu:2", threads / 2)));
}

PlacementPolicy only_on(std::shared_ptr<Backend> backend) {
  return {.candidates = {{.device = {std::move(backend)}}}};
}

}  // namespace tenon::testing
