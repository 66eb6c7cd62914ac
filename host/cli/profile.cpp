#include "host/cli/profile.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

namespace tenon::cli {
namespace {

double number(const Json& line, const char* key) { return line.at(key).get<double>(); }

/// The share of a line's time that its work would take at each ceiling, if the ceilings apply.
void add_shares(Json& line, const tenon_ceilings& ceilings) {
  const double seconds = number(line, "seconds");
  const bool applies = line.at("on_host").get<bool>() && seconds > 0;
  const double reading = number(line, "bytes") / ceilings.bytes_per_s;
  const double multiplying =
      number(line, "int8_multiply_adds") / ceilings.int8_multiply_adds_per_s +
      number(line, "f32_multiply_adds") / ceilings.f32_multiply_adds_per_s;
  line["read_share"] = applies ? Json(reading / seconds) : Json();
  line["multiply_add_share"] = applies ? Json(multiplying / seconds) : Json();
}

/// A device with its own memory has a ceiling only for reading it.
void add_device_share(Json& line, const Json& bandwidths) {
  const auto found = bandwidths.find(line.at("device").get<std::string>());
  if (found == bandwidths.end() || number(line, "seconds") == 0) return;
  line["read_share"] = number(line, "bytes") / found->get<double>() / number(line, "seconds");
}

/// Adds the totals and the shares to the library's report.
Json completed(const std::string& report, const tenon_ceilings& ceilings, const Json& bandwidths) {
  Json part = Json::parse(report);
  Json ops = std::move(part.at("ops"));
  part.erase("ops");
  part.erase("experts");
  for (const char* key : {"bytes", "int8_multiply_adds", "f32_multiply_adds"}) {
    uint64_t sum = 0;
    for (const Json& line : ops) sum += line.at(key).get<uint64_t>();
    part[key] = sum;
  }
  double outside = number(part, "seconds");
  bool on_host = true;
  for (Json& line : ops) {
    outside -= number(line, "seconds");
    on_host = on_host && line.at("on_host").get<bool>();
    add_shares(line, ceilings);
    add_device_share(line, bandwidths);
  }
  part["on_host"] = on_host;
  add_shares(part, ceilings);
  part["host_seconds"] = std::max(outside, 0.0);
  part["ops"] = std::move(ops);
  return part;
}

/// An amount, its rate and its share of the ceiling.
std::string work_columns(double amount, double steps, double seconds, const Json& share) {
  if (amount == 0 || seconds == 0) return fmt::format("{:>27}", "");
  return fmt::format("{:>11.2f}{:>8.1f}{:>8}", amount / steps / 1e6, amount / seconds / 1e9,
                     share.is_null() ? "" : fmt::format("{:.0f}%", 100 * share.get<double>()));
}

std::vector<std::string> labels_of(const Json& ops) {
  std::set<std::string> devices;
  for (const Json& line : ops) devices.insert(line.at("device").get<std::string>());
  std::vector<std::string> labels;
  for (const Json& line : ops) {
    std::string& label = labels.emplace_back(line.at("op").get<std::string>());
    for (const char* key : {"role", "encodings"}) {
      if (const auto word = line.at(key).get<std::string>(); !word.empty()) label += ' ' + word;
    }
    if (devices.size() > 1) label += " on " + line.at("device").get<std::string>();
  }
  return labels;
}

void print_part(std::string_view name, const Json& part) {
  const double steps = number(part, "steps");
  const std::vector<std::string> labels = labels_of(part.at("ops"));
  const std::string title =
      fmt::format("{}, mean of {} step{}", name, steps, steps == 1 ? "" : "s");
  size_t width = title.size();
  for (const std::string& label : labels) width = std::max(width, label.size());

  const auto print_time = [&](std::string_view label, double seconds, const std::string& work) {
    const std::string line =
        fmt::format("{:<{}}{:>10.3f}{:>7.1f}%{}", label, width, 1e3 * seconds / steps,
                    100 * seconds / number(part, "seconds"), work);
    print(line.substr(0, line.find_last_not_of(' ') + 1) + '\n');
  };
  const auto print_line = [&](std::string_view label, const Json& line) {
    const double seconds = number(line, "seconds");
    const double products = number(line, "int8_multiply_adds") + number(line, "f32_multiply_adds");
    print_time(label, seconds,
               work_columns(number(line, "bytes"), steps, seconds, line.at("read_share")) +
                   work_columns(products, steps, seconds, line.at("multiply_add_share")));
  };
  print(fmt::format("\n{:<{}}{:>10}{:>8}{:>11}{:>8}{:>8}{:>11}{:>8}{:>8}\n", title, width, "ms",
                    "time", "MB", "GB/s", "ceiling", "M mul-add", "G/s", "ceiling"));
  for (size_t index = 0; index < labels.size(); ++index) {
    print_line(labels[index], part.at("ops")[index]);
  }
  print_time("host", number(part, "host_seconds"), "");
  print_line("all", part);
}

}  // namespace

Json measure_profile(const BenchOptions& options, const ModelSession& loaded, SpeedMeter& meter) {
  const tenon_ceilings ceilings = loaded.runtime.measure_ceilings();
  Json bandwidths = Json::object();
  for (size_t device = 0; device < loaded.info.backend_count; ++device) {
    const double rate = loaded.model.measure_bandwidth(device);
    if (rate > 0) bandwidths[loaded.info.backends[device]] = rate;
  }
  Json profile{{"ceilings",
                {{"bytes_per_s", ceilings.bytes_per_s},
                 {"int8_multiply_adds_per_s", ceilings.int8_multiply_adds_per_s},
                 {"f32_multiply_adds_per_s", ceilings.f32_multiply_adds_per_s},
                 {"device_bytes_per_s", bandwidths}}},
               {"prefill", nullptr},
               {"decode", nullptr}};
  const auto start = [&] { loaded.model.start_profile(); };
  if (options.prompt > 0) {
    meter.prefill(options.prompt, start);
    profile["prefill"] = completed(loaded.model.stop_profile(), ceilings, bandwidths);
  }
  if (options.generate > 0) {
    meter.decode(options.generate, start);
    profile["decode"] = completed(loaded.model.stop_profile(), ceilings, bandwidths);
  }
  return profile;
}

void print_profile(const Json& profile) {
  const Json& ceilings = profile.at("ceilings");
  print(fmt::format(
      "\nceilings: {:.1f} GB/s read, {:.1f} G int8 and {:.1f} G f32 multiply-adds/s\n",
      number(ceilings, "bytes_per_s") / 1e9, number(ceilings, "int8_multiply_adds_per_s") / 1e9,
      number(ceilings, "f32_multiply_adds_per_s") / 1e9));
  for (const auto& [device, rate] : ceilings.at("device_bytes_per_s").items()) {
    print(fmt::format("ceiling of {}: {:.1f} GB/s read\n", device, rate.get<double>() / 1e9));
  }
  for (const char* name : {"prefill", "decode"}) {
    if (!profile.at(name).is_null()) print_part(name, profile.at(name));
  }
}

}  // namespace tenon::cli
