#pragma once

#include <memory>
#include <string>

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "core/conformance/kit.hpp"
#include "core/runtime/device.hpp"
#include "core/support/error.hpp"
#include "tests/support/test_backends.hpp"

namespace tenon::testing {

inline const tenon_backend& table_at(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::not_found, "{}", dlerror());
  return *reinterpret_cast<decltype(&tenon_backend_entry)>(dlsym(library, TENON_BACKEND_ENTRY))();
}

inline DeviceRef device_at(const char* path, const BackendOptions& options = {}) {
  return {
      std::make_shared<Backend>(table_at(path), std::make_shared<ThreadPool>(1), Log(), options)};
}

inline KitReport run_kit(const tenon_backend& plugin, const KitOptions& options = {}) {
  return run_conformance_kit(plugin, plugin_table("reference"), options);
}

inline ::testing::AssertionResult passes(const KitReport& report) {
  if (report.passed()) return ::testing::AssertionSuccess();
  auto failure = ::testing::AssertionFailure() << "of " << report.cases.size() << " cases:\n";
  for (const CaseResult& result : report.cases) {
    if (result.outcome == CaseResult::Verdict::failed) {
      failure << result.name << ": " << result.detail << "\n";
    }
  }
  return failure;
}

/// The ops of which a case passed, in order, with spaces between them.
inline std::string passed_ops(const KitReport& report) {
  std::string ops;
  for (const KitReport::OpSummary& summary : report.by_op()) {
    if (summary.passed > 0) ops += (ops.empty() ? "" : " ") + summary.op;
  }
  return ops;
}

}  // namespace tenon::testing
