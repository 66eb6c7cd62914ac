#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

#include "core/support/log.hpp"
#include "loaders/config/server_settings.hpp"

namespace tenon::server {

struct ServerOptions {
  ServerSettings settings;
  api::RuntimeOptions runtime;       ///< Its messages go to the server's log.
  std::vector<NamedModel> adapters;  ///< Those in the runtime's settings.
  bool requires_pins = false;        ///< Likewise.
  LogLevel log_level = LogLevel::info;
  std::function<void(const std::string& url)> on_ready;
};

/// All but `on_ready`, from the settings that a runtime with these options would have.
ServerOptions read_options(const api::RuntimeOptions& runtime);

}  // namespace tenon::server
