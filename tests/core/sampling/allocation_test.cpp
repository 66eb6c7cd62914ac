#include <cstdlib>
#include <new>
#include <vector>

#include <gtest/gtest.h>

#include "core/sampling/sampler.hpp"

namespace {
size_t allocations = 0;
}

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size == 0 ? 1 : size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tenon {
namespace {

TEST(Sampler, AllocatesNothingPerToken) {
  constexpr uint32_t vocabulary = 701;
  std::vector<float> logits(vocabulary);
  const std::vector<TokenId> prompt{1, 2, 3};
  for (const float temperature : {0.F, 0.8F}) {
    const SamplingOptions options{.temperature = temperature,
                                  .top_k = 50,
                                  .top_p = 0.9F,
                                  .min_p = 0.01F,
                                  .repetition_penalty = 1.2F,
                                  .frequency_penalty = 2,
                                  .presence_penalty = 2,
                                  .logit_bias = {{5, 1.F}}};
    const size_t at_start = allocations;
    Sampler sampler(options, vocabulary, prompt);
    const size_t when_ready = allocations;
    ASSERT_GT(when_ready, at_start) << "allocations are not being counted";

    // Long enough for the penalties to drive the reply through the whole vocabulary.
    for (uint32_t position = 0; position < 2 * vocabulary; ++position) {
      for (uint32_t i = 0; i < vocabulary; ++i) logits[i] = static_cast<float>(i % 97) / 97;
      sampler.sample(logits, position);
    }
    EXPECT_EQ(allocations, when_ready);
  }
}

}  // namespace
}  // namespace tenon
