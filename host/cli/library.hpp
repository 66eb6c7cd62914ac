#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

#include "host/cli/commands.hpp"

// libtenon as the commands use it: with the user's settings, progress on the console, and Ctrl-C.

namespace tenon::cli {

/// The settings of the flags, the variables and the file, with no log.
api::RuntimeOptions runtime_options(const SettingFlags& flags, const Console& console);

api::Runtime start_runtime(const SettingFlags& flags, Console& console);

/// A progress callback that draws on the console, and cancels after Ctrl-C. `hashing` is what it
/// calls the work of a pin.
std::function<bool(const tenon_progress&)> show_progress(Console& console,
                                                         const char* hashing = "verifying");

/// For a command that never generates, and so has no use for the user's draft model.
inline const api::Setting no_draft_model{"draft_model", ""};

/// A model and its runtime, which must be kept for the model's messages to be heard.
struct ModelSession {
  /// `settings` are the command's own, and win over the user's.
  ModelSession(const ModelFlags& flags, Console& console, std::vector<api::Setting> settings = {});

  api::Runtime runtime;
  api::Model model;
  tenon_model_info info;
};

api::Model load_model(const api::Runtime& runtime, const std::string& name, Console& console,
                      std::vector<api::Setting> settings);

api::Tokenizer load_tokenizer(const api::Runtime& runtime, const std::string& name,
                              Console& console);

/// The adapter that a command applies: the only one that was loaded, or "" if none was.
std::string sole_adapter(const api::Model& model);

/// As Model::logits, with that adapter.
api::Request request_logits(const api::Model& model, std::span<const api::Token> ids,
                            api::Callbacks callbacks);

/// Ctrl-C fails it as `cancelled`, at once. The request stops when its handle is destroyed.
api::Result wait(const api::Request& request);

}  // namespace tenon::cli
