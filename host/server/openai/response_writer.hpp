#pragma once

#include <memory>
#include <string>

#include "host/server/jobs/dialect.hpp"
#include "host/server/openai/tools.hpp"

namespace tenon::server::openai {

struct ResponseOptions {
  /// Members of the request that a response repeats, as JSON with a comma after each.
  std::string repeated;

  ToolOrigins tools;
  bool has_opaque_reasoning = false;  ///< Reasoning items get `encrypted_content`.
  bool is_prewarm = false;
};

std::unique_ptr<ReplyWriter> make_response_writer(ResponseOptions options);
std::unique_ptr<ReplyWriter> make_input_token_writer();

}  // namespace tenon::server::openai
