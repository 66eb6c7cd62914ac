// A token's logits have the same bits however they were computed.

#include <algorithm>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "tests/support/test_backends.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::all_logits;
using testing::random_tokens;
using testing::same_bits;

struct Case {
  const char* backend;
  const char* encoding;
  KvType kv_type;
  size_t length;  ///< The CPU's prompts cross a block of attention and a batch of a product.
};

void PrintTo(const Case& c, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << c.backend << ' ' << c.encoding;
}

class Invariance : public ::testing::TestWithParam<Case> {
 protected:
  Model load(uint32_t threads) const {
    return {checkpoint,
            {.kv_type = GetParam().kv_type, .cache_tokens = 1024},
            testing::only_on(testing::load_backend(GetParam().backend, threads))};
  }

  Checkpoint checkpoint = testing::tiny_checkpoint(GetParam().encoding);
  std::vector<TokenId> tokens = random_tokens(GetParam().length, 1);
  Model model = load(1);
};

TEST_P(Invariance, AcrossChunksAndThreads) {
  const std::vector<float> expected = all_logits(model, tokens, tokens.size());
  for (const size_t chunk : {1, 3, 64}) {
    EXPECT_TRUE(same_bits(all_logits(model, tokens, chunk), expected)) << "chunks of " << chunk;
  }
  for (const uint32_t threads : {2, 5}) {
    Model threaded = load(threads);
    for (const size_t chunk : {size_t{2}, tokens.size()}) {
      EXPECT_TRUE(same_bits(all_logits(threaded, tokens, chunk), expected))
          << threads << " threads, chunks of " << chunk;
    }
  }
}

TEST_P(Invariance, BesideOtherSequencesOnShuffledPages) {
  const std::vector sequences{tokens, random_tokens(45, 2), random_tokens(tokens.size() / 2, 3)};
  std::mt19937 random(4);
  std::vector<uint32_t> pages(30);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random);

  Model shared = load(2);
  std::vector<std::vector<float>> logits(sequences.size());
  std::vector<size_t> unfinished{0, 1, 2};
  while (!unfinished.empty()) {
    std::ranges::shuffle(unfinished, random);
    std::vector<Chunk> chunks;
    for (const size_t i : unfinished) {
      const auto done = static_cast<uint32_t>(logits[i].size() / 100);
      const auto rows = static_cast<uint32_t>(
          std::min<size_t>(random() % 2 == 0 ? 1 : 1 + random() % 40, sequences[i].size() - done));
      chunks.push_back({std::span(sequences[i]).subspan(done, rows), done,
                        in_all_groups(std::span(pages).subspan(10 * i, 10)), rows});
    }
    const float* row = shared.forward(chunks).data();
    for (size_t c = 0; c < chunks.size(); row += chunks[c++].outputs * 100) {
      std::copy_n(row, chunks[c].outputs * 100, std::back_inserter(logits[unfinished[c]]));
    }
    std::erase_if(unfinished,
                  [&](size_t i) { return logits[i].size() == sequences[i].size() * 100; });
  }
  for (size_t i = 0; i < sequences.size(); ++i) {
    EXPECT_TRUE(same_bits(logits[i], all_logits(model, sequences[i], 512))) << "sequence " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, Invariance,
                         ::testing::Values(Case{"reference", "q4_k", KvType::f16, 70},
                                           Case{"cpu-avx2", "f32", KvType::f32, 300},
                                           Case{"cpu-avx2", "f16", KvType::f16, 300},
                                           Case{"cpu-avx2", "bf16", KvType::f16, 300},
                                           Case{"cpu-avx2", "q4_0", KvType::f16, 300},
                                           Case{"cpu-avx2", "q5_0", KvType::f16, 300},
                                           Case{"cpu-avx2", "q8_0", KvType::f32, 300},
                                           Case{"cpu-avx2", "q4_k", KvType::f16, 300},
                                           Case{"cpu-avx2", "q5_k", KvType::f16, 300},
                                           Case{"cpu-avx2", "q6_k", KvType::f16, 300}));

}  // namespace
}  // namespace tenon
