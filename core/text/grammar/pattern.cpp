#include "core/text/grammar/pattern.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

namespace tenon::grammar {
namespace {

using PatternKind = Pattern::Kind;

Pattern any_text() { return {PatternKind::repeat, {{PatternKind::character, {}, CharSet::all()}}}; }

/// Takes the anchor off one edge, or else lets any text stand there.
void open_edge(Pattern& pattern, PatternKind anchor) {
  const bool is_start = anchor == PatternKind::start;
  if (pattern.kind == anchor) {
    pattern = {};
  } else if (pattern.kind == PatternKind::choice) {
    for (Pattern& option : pattern.parts) open_edge(option, anchor);
  } else if (pattern.kind == PatternKind::sequence && !pattern.parts.empty()) {
    open_edge(is_start ? pattern.parts.front() : pattern.parts.back(), anchor);
  } else {
    Pattern padded{PatternKind::sequence, {any_text()}};
    padded.parts.insert(is_start ? padded.parts.end() : padded.parts.begin(), std::move(pattern));
    pattern = std::move(padded);
  }
}

bool has_anchor(const Pattern& pattern) {
  return pattern.kind == PatternKind::start || pattern.kind == PatternKind::end ||
         std::ranges::any_of(pattern.parts, has_anchor);
}

uint32_t saturated(uint64_t count) {
  return static_cast<uint32_t>(std::min<uint64_t>(count, unbounded));
}

Counts length_of(const Pattern& pattern) {
  if (pattern.kind == PatternKind::character) return {1, 1};
  Counts all{pattern.kind == PatternKind::choice ? unbounded : 0, 0};
  for (const Pattern& part : pattern.parts) {
    const auto [min, max] = length_of(part);
    if (pattern.kind == PatternKind::choice) {
      all = {std::min(all.min, min), std::max(all.max, max)};
    } else {
      const Counts times = pattern.kind == PatternKind::repeat ? pattern.counts : Counts{1, 1};
      all = {saturated(all.min + uint64_t{min} * times.min),
             saturated(all.max + uint64_t{max} * times.max)};
    }
  }
  return all;
}

}  // namespace

Pattern texts_matching(std::string_view expression) {
  Pattern pattern = parse_pattern(expression);
  open_edge(pattern, PatternKind::start);
  open_edge(pattern, PatternKind::end);
  if (has_anchor(pattern)) throw UnsupportedPattern("has an anchor that is not at an edge");
  return pattern;
}

std::optional<std::string> format_expression(std::string_view format) {
  static const auto expressions = [] {
    const std::string leap_year =
        R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00))";
    const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
    const std::string date = "(" + year +
                             R"(-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01]))"
                             R"(|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|)" +
                             leap_year + "-02-29)";
    const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
    const auto units = [](const char* large, const char* middle, const char* small) {
      return fmt::format(R"(({0}{1}({0}{2})?({0}{3})?|{0}{2}({0}{3})?|{0}{3}))", R"(\d{1,9})",
                         large, middle, small);
    };
    const std::string clock = "T" + units("H", "M", "S");
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
    const std::string hex = "[0-9a-fA-F]";
    const auto groups = [&](int fewest, int most) {
      const std::string some = fmt::format("({0}{{1,4}}(:{0}{{1,4}}){{{1},{2}}})", hex,
                                           std::max(fewest - 1, 0), most - 1);
      return most == 0 ? "" : some + (fewest == 0 ? "?" : "");
    };
    std::string ipv6 = groups(8, 8) + "|::(ffff:)?" + ipv4;
    for (int left = 0; left < 8; ++left)
      ipv6 += "|" + groups(left, left) + "::" + groups(0, 7 - left);
    // A name has at most 253 characters, so the more labels it has, the shorter each must be.
    const auto labels = [](int fewest, int most) {
      const std::string label = fmt::format("[A-Za-z0-9]([A-Za-z0-9-]{{0,{}}}[A-Za-z0-9])?",
                                            std::min(254 / most - 1, 63) - 2);
      return fmt::format(R"({0}(\.{0}){{{1},{2}}})", label, fewest - 1, most - 1);
    };
    const std::string domain = "(" + labels(2, 3) + "|" + labels(4, 6) + "|" + labels(7, 12) + ")";
    const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]{1,64})";
    const std::string escape = "%" + hex + "{2}";
    const std::string segment = R"(([\w.~!$&'()*+,;=:@-]|)" + escape + ")";
    const std::string query = "(" + segment + "|[/?])*";
    const std::string authority = R"((([\w.~!$&'()*+,;=:-]|)" + escape +
                                  R"(){1,64}@)?([\w.-]{1,253}|\[()" + ipv6 + R"()\])(:\d{1,5})?)";
    return std::map<std::string_view, std::string>{
        {"date", date},
        {"time", time},
        {"date-time", date + "T" + time},
        {"duration", R"(P(\d{1,9}W|)" + clock + "|" + units("Y", "M", "D") + "(" + clock + ")?)"},
        {"uuid", hex + "{8}(-" + hex + "{4}){3}-" + hex + "{12}"},
        {"ipv4", ipv4},
        {"ipv6", ipv6},
        {"hostname", labels(1, 1) + "|" + domain},
        {"email", atom + R"((\.)" + atom + "){0,7}@" + domain},
        {"uri", R"([A-Za-z][A-Za-z0-9+.-]{0,31}:(//()" + authority + ")?|/?" + segment + "+)(/" +
                    segment + R"(*)*(\?)" + query + ")?(#" + query + ")?"}};
  }();
  const auto found = expressions.find(format);
  if (found == expressions.end()) return std::nullopt;
  return "^(" + found->second + ")$";
}

bool limit_length(Pattern& pattern, Counts length) {
  const Counts own = length_of(pattern);
  if (own.min >= length.min && own.max <= length.max) return true;
  if (own.min > length.max || own.max < length.min) {
    pattern = {PatternKind::choice};
    return true;
  }
  if (pattern.kind == PatternKind::choice) {
    return std::ranges::all_of(pattern.parts,
                               [&](Pattern& option) { return limit_length(option, length); });
  }
  const auto varies = [](const Pattern& part) {
    const auto [min, max] = length_of(part);
    return min != max;
  };
  if (std::ranges::count_if(pattern.parts, varies) >
      (pattern.kind == PatternKind::sequence ? 1 : 0)) {
    return false;
  }
  if (pattern.kind == PatternKind::repeat) {
    const uint64_t each = length_of(pattern.parts.front()).min;
    Counts& counts = pattern.counts;
    counts.min = std::max(counts.min, saturated((length.min + each - 1) / each));
    if (length.max != unbounded) counts.max = std::min(counts.max, saturated(length.max / each));
    return true;
  }
  Pattern& part = *std::ranges::find_if(pattern.parts, varies);
  const uint32_t rest = own.min - length_of(part).min;
  return limit_length(part, {length.min - std::min(length.min, rest),
                             length.max == unbounded ? unbounded : length.max - rest});
}

}  // namespace tenon::grammar
