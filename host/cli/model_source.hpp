#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "host/cli/console.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/convert/hub_quantizer.hpp"
#include "loaders/pin/pin.hpp"

// For the commands that work on a model's files, which libtenon does not expose.

namespace tenon::cli {

uint32_t thread_count(const Settings& settings);

/// A bar on the console, and Ctrl-C.
QuantizeProgress quantizing_progress(Console& console);
Pinner::Progress hashing_progress(Console& console);

/// The file or folder that a name stands for, fetched as a load would fetch it.
std::filesystem::path locate_model(const std::string& name, const Settings& settings,
                                   Console& console,
                                   const HubSettings& hub = HubSettings::from_environment());

/// The same for a command that reads the weights, and no adapter. It heeds `require_pin`.
std::filesystem::path locate_weights(const std::string& name, const Settings& settings,
                                     Console& console);

/// What a command must not overwrite: the files of a model, those that the settings name, and
/// `others`, among which "-" is the standard input.
std::vector<std::filesystem::path> inputs_of(const std::filesystem::path& model,
                                             const Settings& settings,
                                             std::vector<std::filesystem::path> others = {});

/// Gives the cause if the model's tokenizer, or a setting beside it, is one that Tenon lacks.
void warn_of_unsupported_text(const std::filesystem::path& model, Console& console);

}  // namespace tenon::cli
