#include "loaders/tokenizer/text_assets.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "loaders/tokenizer/formats.hpp"

namespace tenon {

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
  std::vector<TokenId>& ends = assets.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  // Some files write "no limit" as -1.
  if (assets.sampling.top_k) assets.sampling.top_k = std::max(*assets.sampling.top_k, 0);
  return assets;
}

}  // namespace tenon
