#pragma once

#include "host/server/jobs/prompt.hpp"

namespace tenon::server {

/// The input at `index`, after its prompt and cut to the model's limit. Throws a 400 that names the
/// index if the model cannot take it.
Prompt make_embedding_prompt(const Generation& generation, size_t index, const ServedModel& model);

}  // namespace tenon::server
