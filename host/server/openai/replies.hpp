#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "host/server/jobs/dialect.hpp"

namespace tenon::server::openai {

struct ReplyOptions {
  bool logprobs = false;
  bool token_ids = false;
  bool include_usage = false;  ///< In a stream. A whole reply always has it.
};

std::unique_ptr<ReplyWriter> make_chat_writer(const ReplyOptions& options);
std::unique_ptr<ReplyWriter> make_completion_writer(const ReplyOptions& options);

struct ModelCard {
  std::string id;
  std::string parent;  ///< An adapter's model; otherwise empty.
  int64_t created = 0;
};

std::string write_model(const ModelCard& model);
std::string write_models(const std::vector<ModelCard>& models);

std::string write_error(const ApiError& error);

}  // namespace tenon::server::openai
