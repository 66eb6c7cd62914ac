#pragma once

#include <memory>
#include <string>

#include "host/server/jobs/dialect.hpp"
#include "host/server/openai/tools.hpp"

namespace tenon::server::openai {

struct CompletionOptions {
  bool logprobs = false;
  bool token_ids = false;
  bool include_usage = false;  ///< In a stream. A whole reply always has it.
};

std::unique_ptr<ReplyWriter> make_chat_writer(const CompletionOptions& options, ToolOrigins tools);
std::unique_ptr<ReplyWriter> make_completion_writer(const CompletionOptions& options);

std::string write_error(const ApiError& error);

}  // namespace tenon::server::openai
