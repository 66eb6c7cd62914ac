#include "loaders/tokenizer/text_assets.hpp"

#include <algorithm>

#include "core/sampling/sampler.hpp"
#include "core/support/error.hpp"
#include "loaders/tokenizer/formats.hpp"

namespace tenon {
namespace {

/// Otherwise the first request would be blamed for a value that came with the model.
void check_defaults(const TextAssets::Sampling& stated, const std::filesystem::path& source) {
  try {
    check_sampling_options({.temperature = stated.temperature.value_or(1),
                            .top_p = stated.top_p.value_or(1),
                            .min_p = stated.min_p.value_or(0),
                            .repetition_penalty = stated.repetition_penalty.value_or(1)},
                           1);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_file, "{}: in its generation config, {}", source.string(),
         error.what());
  }
}

}  // namespace

std::shared_ptr<const Tokenizer> build_tokenizer(const TokenizerSpec& spec,
                                                 std::string_view source) {
  try {
    return std::make_shared<const Tokenizer>(spec);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", source, error.what());
  }
}

TextAssets load_text_assets(const std::filesystem::path& gguf_file_or_folder, const Log& log) {
  std::error_code reported_on_opening;
  TextAssets assets = std::filesystem::is_directory(gguf_file_or_folder, reported_on_opening)
                          ? load_folder_assets(gguf_file_or_folder, log)
                          : load_gguf_assets(gguf_file_or_folder, log);
  // A model whose only template is for tools uses it for every chat, as in llama.cpp.
  if (assets.chat_template.empty()) assets.chat_template = assets.tool_use_template;
  std::vector<TokenId>& ends = assets.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  // Some files write "no limit" as -1.
  if (assets.sampling.top_k) assets.sampling.top_k = std::max(*assets.sampling.top_k, 0);
  check_defaults(assets.sampling, gguf_file_or_folder);
  return assets;
}

}  // namespace tenon
