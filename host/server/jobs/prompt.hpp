#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/server/jobs/generation.hpp"
#include "host/server/models/model_pool.hpp"

namespace tenon::server {

struct Prompt {
  std::vector<api::Token> tokens;
  std::optional<api::Prompt> with_media;  ///< If so, the tokens only stand for it.
  std::vector<std::string> echo;          ///< Its text, if that is wanted: a piece for each token.
  uint64_t cut_tokens = 0;                ///< This and the next two are as in tenon_embed_input.
  uint64_t unpooled_tokens = 0;
  uint64_t second_text = 0;
  uint64_t shared_tokens = 0;  ///< Its first, which are cached for all end users alike.
};

/// One for each input. Throws a 400 if the model cannot take one.
std::vector<Prompt> make_prompts(const Generation& generation, const Lease& lease);

}  // namespace tenon::server
