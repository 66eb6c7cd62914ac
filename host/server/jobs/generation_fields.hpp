// The top-level fields that every route which generates takes, under the names that OpenAI,
// Anthropic, llama.cpp, vLLM and Ollama give them.
#pragma once

#include "host/server/base/members.hpp"
#include "host/server/jobs/generation.hpp"

namespace tenon::server {

/// Reads the model, the sampling fields, the token limit, stop strings and
/// `continue_final_message`, refuses what would change the answer and has not been read, and
/// finishes `body`. So a reader calls it last, once `generation` has its inputs. `fewest_tokens` is
/// the lowest limit allowed.
void finish_generation(Members& body, Generation& generation, int64_t fewest_tokens);

}  // namespace tenon::server
