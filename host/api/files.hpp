// What the calls that work on a model's files share.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "host/api/runtime.hpp"

namespace tenon::library {

/// As fetch_model(), for a call that reads the weights and no adapter. It heeds `require_pin`.
std::filesystem::path fetch_weights(RuntimeState& runtime, std::string_view name,
                                    const tenon_load_options& options);

/// What a call on this model must not overwrite, as tenon_model_list_files gives it.
std::vector<std::filesystem::path> input_files(const std::filesystem::path& model,
                                               const Settings& settings);

}  // namespace tenon::library
