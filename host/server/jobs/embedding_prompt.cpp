#include "host/server/jobs/embedding_prompt.hpp"

#include <utility>

namespace tenon::server {
namespace {

api::EmbedInput prepare(const Generation& generation, size_t index, const ServedModel& model) {
  const std::string& field = generation.input_field;
  const auto* text = std::get_if<std::string>(&generation.inputs[index]);
  const auto* pair = std::get_if<Candidate>(&generation.inputs[index]);
  const bool is_text = text != nullptr || pair != nullptr;
  if (is_text && !model.tokenizer) model.reject_text(field);
  if (!is_text && !generation.prompt_name.value_or("").empty())
    reject("prompt_name", "prompt_name applies to texts, and {}[{}] is token ids", field, index);
  try {
    if (pair != nullptr) {
      return model.model.prepare_pair(
          {*pair->query, pair->document, generation.prompt_name, pair->max_tokens});
    }
    if (text != nullptr) return model.model.prepare_embedding(*text, generation.prompt_name);
    return model.model.prepare_embedding(
        std::get<std::vector<api::Token>>(generation.inputs[index]));
  } catch (const api::Error& error) {
    if (error.kind() != TENON_ERROR_INVALID_ARGUMENT) throw;
    if (is_text) reject(generation.prompt_name ? "prompt_name" : field, "{}", error.what());
    reject(field,
           "{}[{}]: {}. Send text instead. LangChain's OpenAIEmbeddings sends the ids of OpenAI's "
           "tokenizer unless it is given check_embedding_ctx_length=False",
           field, index, error.what());
  }
}

}  // namespace

Prompt make_embedding_prompt(const Generation& generation, size_t index, const ServedModel& model) {
  api::EmbedInput input = prepare(generation, index, model);
  const auto refuse = [&](std::string_view limit) {
    const std::string& field = generation.input_field;
    throw ApiError(400, "context_length_exceeded",
                   fmt::format("{}[{}] has {} tokens, but {}", field, index,
                               input.ids.size() + input.cut_tokens, limit),
                   field);
  };
  if (input.cut_tokens > 0 && !generation.truncates) {
    const auto* pair = std::get_if<Candidate>(&generation.inputs[index]);
    const bool has_own_limit = pair != nullptr && pair->max_tokens > 0;
    refuse(fmt::format("{} {}, and truncate is false",
                       has_own_limit ? "with max_tokens_per_doc it keeps" : "the model takes",
                       input.ids.size()));
  }
  if (input.ids.size() > model.info.context)
    refuse(fmt::format("the context holds {}", model.info.context));
  return {.tokens = std::move(input.ids),
          .cut_tokens = input.cut_tokens,
          .unpooled_tokens = input.unpooled_tokens,
          .second_text = input.second_text};
}

}  // namespace tenon::server
