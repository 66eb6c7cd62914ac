#pragma once

#include <optional>
#include <string>

namespace tenon::server::systemone {

/// A tool's definition in JSON as one short line, the form that classifiers of tools are trained
/// on: "NAME — SUMMARY | params: city*, units=metric". Nothing for any other text.
std::optional<std::string> describe_tool(const std::string& definition);

}  // namespace tenon::server::systemone
