#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/support/log.hpp"
#include "core/support/sampling_options.hpp"
#include "core/text/tokenizer/tokenizer.hpp"

namespace tenon {

/// How a model's authors say that it should generate.
struct GenerationConfig {
  SamplingOptions sampling;               ///< Only what they state is set.
  std::vector<TokenId> suppress_tokens;   ///< Never sampled. They may lie outside the vocabulary.
  std::vector<std::string> stop_strings;  ///< Each ends a reply, as an end token does.

  /// Names a setting that Tenon cannot follow, if there is one. Generating is then an error.
  std::string unsupported;
  bool unsupported_if_greedy = false;  ///< False for a filter, which temperature 0 skips.

  /// Fails if `unsupported` applies to a reply that is sampled with `options`.
  void expect_supported(const SamplingOptions& options) const;
};

/// Everything that a model's files say about text.
struct TextAssets {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::string chat_template;      ///< Jinja source. Empty if the model has none.
  std::string tool_use_template;  ///< The one named `tool_use`, for chats with tools. Often empty.
  /// The template's variables `bos_token`, `eos_token` and so on.
  std::map<std::string, std::string> special_tokens;
  std::vector<TokenId> end_tokens;      ///< Any of these ends a reply. Ascending.
  std::vector<TokenId> opening_tokens;  ///< What the tokenizer puts before each text.
  std::vector<TokenId> closing_tokens;  ///< What it puts after.
  std::optional<PairTemplate> pair;
  /// The prompt of a reranker in a GGUF file, with `{query}` and `{document}` in it. Often empty.
  std::string rerank_template;
  GenerationConfig generation;
};

/// Reads a Hugging Face folder, a GGUF file or any shard of a split one. It needs no weights.
TextAssets load_text_assets(const std::filesystem::path& gguf_file_or_folder, const Log& log);

/// For a model whose tokenizer cannot be read.
GenerationConfig load_generation_config(const std::filesystem::path& gguf_file_or_folder);

/// How sentence-transformers prepares the input of an embedding model or a reranker, and what it
/// does with the result.
struct SentenceSettings {
  uint32_t max_seq_length = 0;  ///< With the special tokens. 0 for the model's context.
  bool truncates_left = false;
  std::map<std::string, std::string> prompts;  ///< By name. One goes before the text.
  std::string default_prompt_name;             ///< Empty for no prompt.
  bool include_prompt = true;                  ///< If false, pooling skips the prompt's tokens.
  uint32_t truncate_dim = 0;                   ///< 0 keeps the whole vector.
  bool pairs_are_chats = false;    ///< A query and a document go through the chat template.
  bool scores_are_logits = false;  ///< If not, a reranker gives their sigmoid.
};

/// Fails, naming it, on a setting that would change the vectors and that Tenon cannot follow.
SentenceSettings load_sentence_settings(const std::filesystem::path& gguf_file_or_folder);

}  // namespace tenon
