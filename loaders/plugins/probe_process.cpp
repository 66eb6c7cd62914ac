#include "loaders/plugins/probe_process.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <system_error>
#include <vector>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/config/config_value.hpp"
#include "loaders/files/child_process.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

/// The probe program enforces the timeout. If it is silent this much longer, it has hung itself.
constexpr std::chrono::seconds grace{5};
constexpr size_t max_report_bytes = 1 << 20;
constexpr std::array<std::string_view, 3> kind_names{"fault", "timeout", "transient"};
constexpr std::string_view full_pass = "pass";
constexpr std::string_view partial_pass = "pass, short of memory";
constexpr char record_separator = '\x1e';

/// The line that the probe writes, without its end; "" if it ends or is silent for too long first.
std::string read_report(const std::vector<std::string>& arguments, Clock::duration patience) try {
  ChildProcess probe(arguments);
  std::string text;
  while (!text.ends_with('\n')) {
    std::array<char, 1024> piece{};
    const size_t count = probe.read(piece, Clock::now() + patience).value_or(0);
    if (count == 0 || text.size() >= max_report_bytes) return "";
    text.append(piece.data(), count);
  }
  probe.mark_finished();
  text.pop_back();
  return text.erase(0, text.find_first_not_of(probe_protocol::heartbeat));
} catch (const std::system_error& error) {
  fail(ErrorKind::io,
       "it cannot be probed, as {} does not start: {}; install Tenon again or, if this program "
       "may not start others, set TENON_PLUGIN_PROBE=in-process",
       arguments.front(), error.code().message());
}

}  // namespace

std::string probe_protocol::write(const ProbeRefusal& refusal) {
  std::string line(kind_names.at(static_cast<size_t>(refusal.kind)));
  const auto add_field = [&](std::string_view field) {
    line += '\t';
    for (const char c : field) line += c == '\t' || c == '\n' || c == record_separator ? ' ' : c;
  };
  add_field(refusal.reason);
  for (const std::string& library : refusal.libraries) add_field(library);
  return line;
}

std::string probe_protocol::write(const ProbeVerdict& verdict) {
  if (verdict.refusal) return write(*verdict.refusal);
  std::string line(verdict.ran_all ? full_pass : partial_pass);
  for (const auto& [index, refusal] : verdict.refused_devices) {
    line += fmt::format("{}{}\t{}", record_separator, index, write(refusal));
  }
  return line;
}

std::optional<ProbeRefusal> probe_protocol::read_refusal(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() < 2) return std::nullopt;
  const auto* kind = std::ranges::find(kind_names, fields[0]);
  if (kind == kind_names.end()) return std::nullopt;
  ProbeRefusal refusal{static_cast<ProbeRefusal::Kind>(kind - kind_names.begin()),
                       std::string(fields[1])};
  for (size_t i = 2; i < fields.size(); ++i) refusal.libraries.emplace(fields[i]);
  return refusal;
}

std::optional<ProbeVerdict> probe_protocol::read_verdict(std::string_view line) {
  if (auto refusal = read_refusal(line)) return ProbeVerdict{std::move(refusal)};
  const std::vector<std::string_view> records = split(line, record_separator);
  if (records[0] != full_pass && records[0] != partial_pass) return std::nullopt;
  ProbeVerdict verdict{.ran_all = records[0] == full_pass};
  for (size_t i = 1; i < records.size(); ++i) {
    const size_t tab = records[i].find('\t');
    const std::optional<uint32_t> index = parse_number<uint32_t>(records[i].substr(0, tab));
    std::optional<ProbeRefusal> refusal = read_refusal(records[i].substr(tab + 1));
    if (!index || !refusal) return std::nullopt;
    verdict.refused_devices[*index] = std::move(*refusal);
  }
  return verdict;
}

ProbeVerdict run_probe_process(const std::filesystem::path& program, const Manifest& manifest,
                               const BackendOptions& options, std::chrono::milliseconds timeout,
                               const DeviceSet& devices) {
  std::vector<std::string> arguments{program, std::string(probe_protocol::version),
                                     std::to_string(timeout.count()), manifest.path,
                                     write_device_set(devices)};
  for (const auto& [key, value] : options) arguments.insert(arguments.end(), {key, value});

  const std::string report = read_report(arguments, timeout + grace);
  if (auto verdict = probe_protocol::read_verdict(report)) return std::move(*verdict);
  fail(ErrorKind::backend,
       "it cannot be probed, as {} gave no answer; if Tenon was upgraded since this program "
       "started, restart it",
       program.string());
}

}  // namespace tenon
