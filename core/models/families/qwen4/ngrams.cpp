// Qwen4's n-gram embeddings. A table has hundreds of millions of rows, of which a token needs
// sixteen, so the host reads those from the file at each step.

#include <algorithm>

#include "core/graph/float_rows.hpp"
#include "core/models/families/qwen4/qwen4.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

class NgramLookup {
 public:
  NgramLookup(const Qwen4Config& config, NgramHash hash, const Matrix& table)
      : heads_per_ngram_(config.heads_per_ngram),
        end_token_(static_cast<TokenId>(config.end_token)),
        hash_(std::move(hash)),
        table_(table.weight),
        scale_(table.scale) {}

  void operator()(std::span<const TokenId> tokens, size_t first, std::span<float> rows) const {
    float* out = rows.data();
    for (size_t at = first; at < tokens.size(); ++at) {
      uint64_t mixed = static_cast<uint64_t>(tokens[at]) * hash_.multipliers[0];
      bool has_ended = false;
      for (size_t age = 1; age < hash_.multipliers.size(); ++age) {
        has_ended = has_ended || age > at || tokens[at - age] == end_token_;
        mixed ^= static_cast<uint64_t>(has_ended ? end_token_ : tokens[at - age]) *
                 hash_.multipliers[age];
        for (size_t head = (age - 1) * heads_per_ngram_; head < age * heads_per_ngram_; ++head) {
          for (const float x :
               float_rows(table_, hash_.offsets[head] + mixed % hash_.sizes[head], 1))
            *out++ = x * scale_;
        }
      }
    }
  }

 private:
  size_t heads_per_ngram_;
  TokenId end_token_;
  NgramHash hash_;
  Tensor table_;
  float scale_;
};

}  // namespace

Operand look_up_ngrams(ModelBuilder& m, uint32_t layer) {
  const auto& c = m.config.own<Qwen4Config>();
  const NgramHash& hash = c.ngram_layers.at(layer);
  if (!m.tensors.has("ngram_table")) m.tensors.enter_layer(std::nullopt);  // As GGUF has it.
  const uint32_t rows = m.tensors.rows_of("ngram_table");
  const Matrix table = m.tensors.stack("ngram_table", 1, rows, c.ngram_row_dim).front();
  m.tensors.enter_layer(layer);
  for (size_t head = 0; head < c.ngram_heads(); ++head) {
    if (hash.sizes[head] > 0 && hash.offsets[head] <= rows &&
        hash.sizes[head] <= rows - hash.offsets[head])
      continue;
    fail(ErrorKind::invalid_file, "{}: {} has {} rows, but its head {} has {} from row {} on",
         m.source(), table.weight.name, rows, head, hash.sizes[head], hash.offsets[head]);
  }
  return m.graph.add_lookup(c.ngram_heads() * c.ngram_row_dim,
                            [lookup = NgramLookup(c, hash, table)] { return lookup; });
}

}  // namespace tenon
