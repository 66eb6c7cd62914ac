#include <algorithm>

#include <fmt/format.h>

#include "core/support/size_text.hpp"
#include "host/api/explanation.hpp"

namespace tenon::library {
namespace {

using Table = std::vector<std::vector<std::string>>;

/// A rule on one op makes two segments for each layer. More than this many are only counted.
constexpr size_t max_listed_segments = 8;

/// A heading, then aligned columns under their titles.
std::string section(std::string_view heading, const Table& table) {
  std::vector<size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text = fmt::format("\n{}\n", heading);
  for (const auto& row : table) {
    for (size_t at = 0; at + 1 < row.size(); ++at) {
      text += fmt::format("  {:{}}", row[at], widths[at]);
    }
    text += fmt::format("  {}\n", row.back());
  }
  return text;
}

std::string layers_of(const Explanation::Nodes& nodes) {
  return nodes.layers.empty() ? "-" : fold_ranges(nodes.layers);
}

std::string names_of(const Explanation::Nodes& nodes) {
  return fmt::format("{}", fmt::join(nodes.names, ", "));
}

std::string ops_text(const Explanation& explanation) {
  Table table{{"op", "layers", "device", "precision", "decided by", "nodes"}};
  for (const auto& [nodes, placed] : explanation.ops) {
    table.push_back({nodes.op, layers_of(nodes), placed.device, placed.precision,
                     placed.rule.empty() ? "preference" : placed.rule, names_of(nodes)});
  }
  return section("Ops", table);
}

std::string refusals_text(const Explanation& explanation) {
  if (explanation.refusals.empty() && explanation.refused_plugins.empty())
    return "\nRefusals: none\n";
  Table table{{"device", "op", "layers", "reason"}};
  for (const auto& [name, reason] : explanation.refused_plugins) {
    table.push_back({name, "all", "all", reason});
  }
  for (const auto& [nodes, refused] : explanation.refusals) {
    table.push_back({refused.device, nodes.op, layers_of(nodes),
                     fmt::format("{} ({})", refused.reason, names_of(nodes))});
  }
  return section("Refusals", table);
}

std::string tuning_text(const Explanation& explanation) {
  if (explanation.tuning.empty()) return "";
  Table table{{"plugin", "setting", "value", "reason"}};
  for (const auto& [plugin, setting, value, reason] : explanation.tuning)
    table.push_back({plugin, setting, value, reason});
  return section("Tuning", table);
}

std::string copies_text(const Explanation& explanation) {
  if (explanation.copies.empty()) return "\nCopies: none, as every device works in host memory\n";
  Table table{{"from", "to", "layers", "per row", "output of"}};
  for (const auto& [nodes, copied] : explanation.copies) {
    table.push_back({copied.from, copied.to, layers_of(nodes), size_text(copied.bytes_per_row),
                     names_of(nodes)});
  }
  return section("Copies in each step", table);
}

std::string segments_text(const Explanation& explanation) {
  const auto& segments = explanation.segments;
  if (segments.size() > max_listed_segments) {
    std::vector<std::string> counts;
    counts.reserve(explanation.devices.size());
    for (const Explanation::Device& device : explanation.devices) {
      const auto count = std::ranges::count(segments, device.name, &Explanation::Segment::device);
      counts.push_back(fmt::format("{} on {}", count, device.name));
    }
    return fmt::format("\nSegments: {}\n", fmt::join(counts, ", "));
  }
  Table table{{"device", "nodes", "first", "last"}};
  for (const auto& [device, first, last, count] : segments) {
    table.push_back({device, std::to_string(count), first, last});
  }
  return section("Segments", table);
}

std::string memory_text(const Explanation& explanation) {
  Table table{{"device", "weights", "cache per token", "cache at most", "scratch"}};
  for (const Explanation::Device& device : explanation.devices) {
    table.push_back({device.name, size_text(device.weight_bytes),
                     size_text(device.cache_bytes_per_token), size_text(device.cache_limit_bytes),
                     size_text(device.scratch_bytes)});
  }
  table.push_back({"(host)", "-", "-", "-", size_text(explanation.host_buffer_bytes)});
  return section("Memory", table);
}

}  // namespace

std::string to_text(const Explanation& explanation) {
  return fmt::format("{}, {} layers, context of {}, {} cache of {} tokens\n", explanation.family,
                     explanation.layers, explanation.context, explanation.kv_type,
                     explanation.cache_tokens) +
         ops_text(explanation) + refusals_text(explanation) + tuning_text(explanation) +
         copies_text(explanation) + segments_text(explanation) + memory_text(explanation);
}

}  // namespace tenon::library
