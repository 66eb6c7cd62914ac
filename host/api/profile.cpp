// Where a model's time goes, and what the machine could do in that time.

#include <nlohmann/json.hpp>

#include "core/runtime/ceilings.hpp"
#include "core/runtime/profiler.hpp"
#include "host/api/model.hpp"

namespace tenon::library {
namespace {

using Json = nlohmann::ordered_json;

Profiler& profiler_of(tenon_model* model) {
  return required(model, "model").state->engine().model().executor().profiler();
}

double seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

std::string profile_to_json(const Profile& profile) {
  Json ops = Json::array();
  for (const Profile::Line& line : profile.lines) {
    ops.push_back({{"op", line.op},
                   {"role", line.role},
                   {"encodings", line.encodings},
                   {"device", line.device},
                   {"on_host", line.on_host},
                   {"seconds", seconds(line.nanoseconds)},
                   {"bytes", line.bytes},
                   {"int8_multiply_adds", line.int8_multiply_adds},
                   {"f32_multiply_adds", line.f32_multiply_adds}});
  }
  Json experts = Json::object();
  for (const auto& [layer, counts] : profile.experts) experts[std::to_string(layer)] = counts;
  const Json report{{"steps", profile.steps},
                    {"rows", profile.rows},
                    {"seconds", seconds(profile.nanoseconds)},
                    {"ops", ops},
                    {"experts", experts}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_start_profile(tenon_model* model) {
  return guarded([&] { profiler_of(model).start(); });
}

tenon_error* tenon_model_stop_profile(tenon_model* model, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    *json = export_string(profile_to_json(profiler_of(model).stop()));
  });
}

tenon_error* tenon_model_measure_bandwidth(const tenon_model* model, int32_t device,
                                           double* bytes_per_s) {
  return guarded([&] {
    double& out = required(bytes_per_s, "bytes_per_s");
    refuse_inside_callback("tenon_model_measure_bandwidth");
    const auto& devices =
        required(model, "model").state->engine().model().executor().placement().devices;
    if (device < 0 || std::cmp_greater_equal(device, devices.size())) {
      fail(tenon::ErrorKind::invalid_argument, "there is no device {}: the model runs on {}",
           device, devices.size());
    }
    // An instance of its own, since the model's may be running.
    out =
        static_cast<double>(tenon::Device(devices[device]->ref()).measure_bandwidth().value_or(0));
  });
}

tenon_error* tenon_runtime_measure_ceilings(tenon_runtime* runtime, tenon_ceilings* ceilings) {
  return guarded([&] {
    tenon_ceilings& out = blank_struct(ceilings, "ceilings");
    refuse_inside_callback("tenon_runtime_measure_ceilings");
    const std::shared_ptr<RuntimeState> state = required(runtime, "runtime").state;
    const tenon::Ceilings measured = measure_ceilings(*state->threads);
    out.bytes_per_s = measured.bytes_per_s;
    out.int8_multiply_adds_per_s = measured.int8_multiply_adds_per_s;
    out.f32_multiply_adds_per_s = measured.f32_multiply_adds_per_s;
  });
}
