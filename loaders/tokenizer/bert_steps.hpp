// BERT's normalizer and pre-tokenizer, as the steps that other tokenizers spell out.
#pragma once

#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

struct BertNormalizer {
  bool lowers = true;
  bool strips_accents = true;
  bool cleans = true;
  bool parts_ideographs = true;
};

void add_bert_normalizer(BertNormalizer options, TokenizerSpec& spec);
TokenizerSpec::Split split_at_white_space();
void add_bert_pre_tokenizer(TokenizerSpec& spec);

}  // namespace tenon
