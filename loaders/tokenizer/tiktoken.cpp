#include "loaders/tokenizer/tiktoken.hpp"

#include <algorithm>
#include <sstream>
#include <unordered_set>

#include "core/support/base64.hpp"
#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "core/text/tokenizer/vocabulary.hpp"
#include "loaders/files/file.hpp"

namespace tenon {

TiktokenFile::TiktokenFile(const std::filesystem::path& path) : source_(path.string()) {
  constexpr size_t max_file_bytes = size_t{64} << 20;
  constexpr size_t max_token_bytes = 1024;
  std::istringstream lines(read_text_file(path, max_file_bytes));
  size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::string_view entry = trim(line);
    if (entry.empty()) continue;
    const size_t gap = entry.find(' ');
    const auto bytes = from_base64(std::string(entry.substr(0, gap)));
    if (!bytes || bytes->empty() || bytes->size() > max_token_bytes ||
        parse_number<size_t>(entry.substr(gap + 1)) != tokens_.size()) {
      fail(ErrorKind::invalid_file,
           "{}: line {} must be a token of up to {} bytes in base64, a space, and the rank {}",
           path.string(), number, max_token_bytes, tokens_.size());
    }
    append_in_byte_alphabet(tokens_.emplace_back(), *bytes);
  }
}

void TiktokenFile::expect_whole(const TokenizerSpec& spec) const {
  TokenId expected = 256;  // A token for each byte.
  if (!spec.added_tokens.empty())
    expected = std::ranges::min(spec.added_tokens, {}, &TokenizerSpec::AddedToken::id).id;
  if (std::ssize(tokens_) >= expected) return;
  fail(ErrorKind::invalid_file, "{} is cut off after {} of {} tokens; download it again", source_,
       tokens_.size(), expected);
}

void TiktokenFile::fill(TokenizerSpec& spec) const {
  spec.vocabulary.assign(tokens_.begin(), tokens_.end());
  const std::unordered_set<std::string_view> known(tokens_.begin(), tokens_.end());
  for (const std::string_view token : spec.vocabulary) {
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const TokenizerSpec::Merge halves{token.substr(0, cut), token.substr(cut)};
      if (known.contains(halves.left) && known.contains(halves.right))
        spec.merges.push_back(halves);
    }
  }
}

}  // namespace tenon
