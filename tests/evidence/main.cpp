// Runs the conformance kit, the parity models and a benchmark on one GPU, and prints the record as
// JSON. It needs nothing but the plugins.
//
//   gpu_evidence PLUGIN_FOLDER PLUGIN COMMIT [--device N] [--only CASES] [--small]
//
// Exits with 0 if all passes, 1 if something fails, 2 on bad usage, and 3 if there is no device.

#include <algorithm>
#include <charconv>
#include <ctime>
#include <optional>
#include <string>
#include <thread>

#include <dlfcn.h>
#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "core/conformance/kit.hpp"
#include "core/conformance/known_answers.hpp"
#include "core/support/error.hpp"
#include "tests/evidence/parity.hpp"
#include "tests/evidence/speed.hpp"

namespace tenon::testing {
namespace {

using Json = nlohmann::ordered_json;

struct Request {
  std::string folder;
  std::string plugin;
  std::string commit;
  uint32_t device = 0;
  std::string cases;
  bool is_small = false;
};

std::optional<Request> read_request(std::span<char*> words) {
  if (words.size() < 3) return std::nullopt;
  Request request{words[0], words[1], words[2]};
  for (size_t i = 3; i < words.size(); ++i) {
    const std::string_view flag = words[i];
    const std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    if (flag == "--small") {
      request.is_small = true;
    } else if (flag == "--only" && !value.empty()) {
      request.cases = words[++i];
    } else if (flag == "--device" &&
               std::from_chars(value.begin(), value.end(), request.device).ec == std::errc()) {
      ++i;
    } else {
      return std::nullopt;
    }
  }
  return request;
}

const tenon_backend& table_of(const Request& request, const std::string& name) {
  const std::string path = fmt::format("{}/libtenon-{}.so", request.folder, name);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::io, "{}", dlerror());
  return *reinterpret_cast<decltype(&tenon_backend_entry)>(dlsym(library, TENON_BACKEND_ENTRY))();
}

Json conformance(const Request& request, const DeviceRef& device, const DeviceRef& reference) {
  run_known_answer_tests(device);
  const KitReport report = run_conformance_kit(device.backend->table(), reference.backend->table(),
                                               {.device = device.index, .filter = request.cases});
  Json failed = Json::object();
  Json refused = Json::object();
  for (const CaseResult& result : report.cases) {
    if (result.outcome == CaseResult::Verdict::failed) failed[result.name] = result.detail;
    if (result.outcome == CaseResult::Verdict::refused) refused[result.name] = result.detail;
  }
  Json tolerances;
  for (const Precision precision : {Precision::f32, Precision::int8}) {
    tolerances[std::string(name_of(precision))] = tolerance_of(precision);
  }
  return {
      {"passes", report.passed()}, {"cases", request.cases.empty() ? "all" : request.cases},
      {"tolerances", tolerances},  {"passed", report.cases.size() - failed.size() - refused.size()},
      {"failed", failed},          {"refused", refused}};
}

Json parity(const DeviceRef& device, const DeviceRef& reference) {
  Json part{{"passes", true}, {"models", Json::array()}};
  for (const Parity& each : measure_parity(device, reference)) {
    if (!each.passes()) part["passes"] = false;
    part["models"].push_back({{"model", each.model},
                              {"measure", each.measure},
                              {"error", each.error},
                              {"limit", each.limit},
                              {"same_bits_in_any_steps", each.is_invariant}});
  }
  return part;
}

Json benchmark(const Request& request, const DeviceRef& device) {
  const auto bandwidth = static_cast<double>(Device(device).measure_bandwidth().value());
  const Speed speed = measure_speed(device, request.is_small);
  const auto summary = [](const std::vector<double>& rates, uint32_t tokens) {
    return Json{{"tokens", tokens},
                {"median", rates[rates.size() / 2]},
                {"least", rates.front()},
                {"most", rates.back()}};
  };
  const double read =
      speed.decode[speed.decode.size() / 2] * static_cast<double>(speed.bytes_per_token);
  return {{"passes", true},
          {"shapes", speed.shapes},
          {"prefill_tokens_per_s", summary(speed.prefill, speed.prompt)},
          {"decode_tokens_per_s", summary(speed.decode, speed.generated)},
          {"bytes_per_token", speed.bytes_per_token},
          {"device_bytes_per_s", bandwidth},
          {"decode_share_of_bandwidth", read / bandwidth}};
}

bool write_record(const Request& request) {
  const Log log(
      [](LogLevel /*level*/, std::string_view text) { fmt::print(stderr, "{}\n", text); });
  const auto threads =
      std::make_shared<ThreadPool>(std::clamp(std::thread::hardware_concurrency(), 1U, 16U));
  const DeviceRef device{std::make_shared<Backend>(table_of(request, request.plugin), threads, log),
                         request.device};
  const DeviceRef reference{
      std::make_shared<Backend>(table_of(request, "reference"), threads, log)};
  if (device.index >= device.backend->devices().size()) {
    fail(ErrorKind::invalid_argument, "{} has no device {}", request.plugin, device.index);
  }
  Json record{{"format", "tenon-evidence/1"},
              {"plugin", request.plugin},
              {"version", device.backend->version()},
              {"commit", request.commit},
              {"date", fmt::format("{:%F}", fmt::gmtime(std::time(nullptr)))},
              {"device", device.info().description},
              {"driver", device.info().driver},
              {"passes", true}};
  const auto add = [&](const char* name, const auto& measure) {
    fmt::print(stderr, "{}: {}\n", device.name(), name);
    try {
      record[name] = measure();
    } catch (const Error& error) {
      record[name] = {{"passes", false}, {"error", error.what()}};
    }
    if (record[name]["passes"] == false) record["passes"] = false;
  };
  add("conformance", [&] { return conformance(request, device, reference); });
  add("parity", [&] { return parity(device, reference); });
  add("benchmark", [&] { return benchmark(request, device); });
  fmt::print("{}\n", record.dump(2, ' ', false, Json::error_handler_t::replace));
  return record["passes"] == true;
}

}  // namespace
}  // namespace tenon::testing

int main(int argc, char** argv) {
  const auto request = tenon::testing::read_request({argv + 1, argv + argc});
  if (!request) {
    fmt::print(stderr, "the options are [--device N] [--only CASES] [--small]\n");
    return 2;
  }
  try {
    return tenon::testing::write_record(*request) ? 0 : 1;
  } catch (const tenon::Error& error) {
    fmt::print(stderr, "{}: {}\n", request->plugin, error.what());
    return std::string_view(error.what()).starts_with(tenon::no_device) ? 3 : 1;
  }
}
