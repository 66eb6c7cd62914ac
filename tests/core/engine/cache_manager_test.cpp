// The page cache against a make-believe model, whose pages hold a hash of the tokens before them.

#include "core/engine/cache/cache_manager.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using testing::fails_with;

const std::vector<Retention> all_kinds{
    {}, {.window = 40}, {.window = 70, .leading = 5}, {.recurrent = true}};

bool always_grow(size_t /*group*/, uint32_t /*count*/) { return true; }

struct Walker {
  std::vector<TokenId> tokens;
  PageTable table;
  size_t computed = 0;

  /// What a page holds once the positions before `end` are computed.
  uint64_t content(size_t page, size_t end) const {
    uint64_t hash = table.hashes.key().adapter;
    for (size_t at = 0; at < std::min(end, (page + 1) * page_tokens); ++at) {
      hash = hash * 1099511628211U + tokens[at] + 1;
    }
    return hash;
  }
};

class Simulation {
 public:
  explicit Simulation(const ModelOptions& options) : budgets(budget_pages(all_kinds, options)) {}

  bool step(Walker& walker, size_t rows) {
    const size_t first = walker.computed;
    const size_t end = first + rows;
    if (!cache.allocate(walker.table, end) || !cache.allocate_for_step(walker.table, first, end))
      return false;
    for (size_t group = 0; group < budgets.size(); ++group) {
      const std::vector<uint32_t>& pages = walker.table.pages[group];
      const Retention& retention = budgets[group].retention;
      EXPECT_LE(pages.size() - std::ranges::count(pages, no_page), budgets[group].peak(end, rows));
      for (size_t index = 0; index < pages_for(end); ++index) {
        if (retention.reads(index, first)) {
          EXPECT_EQ(memory_[std::pair(group, pages[index])], walker.content(index, first));
        }
        EXPECT_TRUE(pages[index] < budgets[group].limit() || !retention.writes(index, first, end));
        if (index >= first / page_tokens && pages[index] != no_page) {
          memory_[{group, pages[index]}] = walker.content(index, end);
        }
      }
    }
    walker.computed = end;
    cache.advance(walker.table, std::span(walker.tokens).first(end));
    return true;
  }

  std::vector<PageBudget> budgets;
  CacheManager cache{budgets, always_grow};

 private:
  std::map<std::pair<size_t, uint32_t>, uint64_t> memory_;
};

/// Runs of one token, so that sequences part at many depths.
Walker random_walker(std::mt19937& random) {
  Walker walker;
  for (size_t runs = 1 + random() % 8; runs > 0; --runs) {
    walker.tokens.insert(walker.tokens.end(), 50, random() % 4 == 0 ? 1 : 0);
  }
  walker.table.hashes = PageHashes({.adapter = static_cast<uint32_t>(random() % 2)});
  walker.table.uses_prefix_cache = random() % 8 != 0;
  walker.table.prompt_end = random() % 12;
  return walker;
}

TEST(CacheManager, EverySequenceReadsItsOwnPastUnderAnySchedule) {
  for (const uint32_t cache_tokens : {400, 1000, 8000}) {
    Simulation simulation({.context = 400, .cache_tokens = cache_tokens, .cache_states = 16});
    std::mt19937 random(cache_tokens);
    std::vector<Walker> walkers(3);
    size_t reused = 0;
    for (int turn = 0; turn < 3000; ++turn) {
      Walker& walker = walkers[random() % walkers.size()];
      const size_t most =
          std::min<size_t>(walker.tokens.size() - walker.computed, random() % 2 == 0 ? 1 : 200);
      if (most > 0 && random() % 20 != 0 && simulation.step(walker, 1 + random() % most)) continue;
      simulation.cache.release(walker.table);
      walker = random_walker(random);
      walker.computed = simulation.cache.reuse_prefix(walker.table, walker.tokens);
      reused += walker.computed;
    }
    EXPECT_GT(reused, 5000);

    size_t cached = 0;
    for (Walker& walker : walkers) simulation.cache.release(walker.table);
    for (size_t group = 0; group < all_kinds.size(); ++group) {
      EXPECT_EQ(simulation.cache.counts(group).held, 0);
      cached += simulation.cache.counts(group).cached;
    }
    EXPECT_LE(simulation.cache.prefix_count(), cached * pages_for(400));
  }
}

TEST(CacheManager, APrefixIsForgottenWithItsLastPage) {
  const std::vector<PageBudget> budgets{{{}, 4}};
  CacheManager cache(budgets, always_grow);
  PageTable table;
  ASSERT_TRUE(cache.allocate(table, 128));
  cache.advance(table, std::vector<TokenId>(128));
  cache.release(table);
  EXPECT_EQ(cache.prefix_count(), 4);
  EXPECT_FALSE(cache.allocate(table, 129));
  ASSERT_TRUE(cache.allocate(table, 96));
  EXPECT_EQ(cache.prefix_count(), 1);
}

TEST(PageHashes, CoverAllThatAPageDependsOn) {
  const std::vector<TokenId> tokens(3 * page_tokens + 5);
  const auto pages_in_common = [&](const CacheKey& a, const CacheKey& b,
                                   size_t changed = SIZE_MAX) {
    std::vector<TokenId> others = tokens;
    if (changed < others.size()) others[changed] = 1;
    PageHashes first(a);
    PageHashes second(b);
    return std::ranges::count_if(first.of(tokens), [&](const PageHash& hash) {
      return std::ranges::count(second.of(others), hash) > 0;
    });
  };
  EXPECT_EQ(pages_in_common({}, {}), 3);
  EXPECT_EQ(pages_in_common({}, {}, page_tokens), 1);
  EXPECT_EQ(pages_in_common({}, {.adapter = 1}), 0);
  EXPECT_EQ(pages_in_common({}, {.long_rope = true}), 0);
  EXPECT_EQ(pages_in_common({}, {.scope = "a"}), 0);
  EXPECT_EQ(pages_in_common({.scope = "ab"}, {.scope = "a", .end_user = "b"}), 0);
  EXPECT_EQ(
      pages_in_common({.end_user = "a", .shared_pages = 2}, {.end_user = "b", .shared_pages = 2}),
      2);
}

TEST(PageBudget, AWindowNeedsRoomForItselfAndNotForTheContext) {
  const std::vector<Retention> evicting{{.window = 64, .leading = 4}};
  const ModelOptions options{.context = 100000, .cache_tokens = 192, .cache_states = 32};
  EXPECT_EQ(largest_chunk(budget_pages(evicting, options), options), 65);

  const ModelOptions small{.context = 100000, .cache_tokens = 96, .cache_states = 32};
  EXPECT_TRUE(fails_with([&] { budget_pages(evicting, small); }, {"window of 64", "at least 128"}));
  EXPECT_TRUE(fails_with([&] { budget_pages(all_kinds, options); }, {"192", "100000"}));
}

}  // namespace
}  // namespace tenon
