#include "loaders/tokenizer/text_assets.hpp"

#include <algorithm>

#include "core/sampling/sampler.hpp"
#include "core/support/error.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/tokenizer/formats.hpp"
#include "loaders/tokenizer/generation_config.hpp"
#include "loaders/tokenizer/quantized_source.hpp"
#include "loaders/tokenizer/sentence_settings.hpp"

namespace tenon {
namespace {

/// Otherwise the first request would be blamed for a value that came with the model.
void check_defaults(const SamplingOptions& stated, const std::filesystem::path& source) {
  try {
    check_sampling_options(stated, 1);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_file, "{}: in its generation config, {}", source.string(),
         error.what());
  }
}

/// Calls `read` with the folder, or with the GGUF metadata, that has the model's text settings.
auto read_from_source(const std::filesystem::path& model, const auto& read) {
  if (is_folder(model)) return read(model);
  const auto file = GgufFile::of_model(model);
  if (const auto folder = newer_text_source(model, file.metadata())) return read(*folder);
  return read(file.metadata());
}

GenerationConfig checked_generation_config(const auto& source, const std::filesystem::path& model) {
  GenerationConfig config = read_generation_config(source);
  // Some files write "no limit" as -1.
  if (std::optional<int32_t>& top_k = config.sampling.top_k) top_k = std::max(*top_k, 0);
  check_defaults(config.sampling, model);
  return config;
}

}  // namespace

void GenerationConfig::expect_supported(const SamplingOptions& options) const {
  if (!unsupported.empty() && (unsupported_if_greedy || options.temperature != 0.0F)) {
    fail(ErrorKind::unsupported, "{}", unsupported);
  }
}

void set_tokenizer(TextAssets& assets, const TokenizerSpec& spec, std::string_view source) {
  try {
    assets.tokenizer = std::make_shared<const Tokenizer>(spec);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", source, error.what());
  }
  assets.opening_tokens = spec.prefix;
  assets.closing_tokens = spec.suffix;
  assets.pair = spec.pair;
}

TextAssets load_text_assets(const std::filesystem::path& gguf_file_or_folder, const Log& log) {
  TextAssets assets =
      read_from_source(gguf_file_or_folder, [&]<class Source>(const Source& source) {
        TextAssets read;
        if constexpr (std::is_same_v<Source, GgufMetadata>) {
          read = load_gguf_assets(source, log);
        } else {
          read = load_folder_assets(source, log);
        }
        read.generation = checked_generation_config(source, gguf_file_or_folder);
        return read;
      });
  // A model whose only template is for tools uses it for every chat, as in llama.cpp.
  if (assets.chat_template.empty()) assets.chat_template = assets.tool_use_template;
  std::vector<TokenId>& ends = assets.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return assets;
}

GenerationConfig load_generation_config(const std::filesystem::path& gguf_file_or_folder) {
  return read_from_source(gguf_file_or_folder, [&](const auto& source) {
    return checked_generation_config(source, gguf_file_or_folder);
  });
}

SentenceSettings load_sentence_settings(const std::filesystem::path& gguf_file_or_folder) {
  return read_from_source(gguf_file_or_folder,
                          [](const auto& source) { return read_sentence_settings(source); });
}

}  // namespace tenon
