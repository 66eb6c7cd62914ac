#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// A file of tiktoken's: on each line a token's bytes in base64, and its rank, which is its id.
class TiktokenFile {
 public:
  explicit TiktokenFile(const std::filesystem::path& path);

  /// Gives `spec` the tokens, and merges that join them in the order of their ranks. Its views then
  /// point into this object.
  void fill(TokenizerSpec& spec) const;

  /// The file has no count, but the added tokens of `spec` follow its last rank.
  void expect_whole(const TokenizerSpec& spec) const;

 private:
  std::string source_;
  std::vector<std::string> tokens_;  ///< In the byte-level alphabet.
};

}  // namespace tenon
