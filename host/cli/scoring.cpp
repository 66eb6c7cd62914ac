#include "host/cli/scoring.hpp"

#include <condition_variable>
#include <mutex>

#include "host/cli/library.hpp"

namespace tenon::cli {
namespace {

using Row = std::span<const float>;

/// Lends rows from one model's thread to another's, one at a time, so that the two keep in step.
class RowExchange {
 public:
  /// Waits until the row has been used. Like borrow(), it gives false if the exchange closes first.
  bool lend(Row row) {
    std::unique_lock lock(mutex_);
    row_ = row;
    changed_.notify_all();
    changed_.wait(lock, [this] { return row_.empty() || closed_; });
    return row_.empty();
  }

  template <class Use>
  bool borrow(Use use) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !row_.empty() || closed_; });
    if (closed_) return false;
    use(row_);
    row_ = {};
    changed_.notify_all();
    return true;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Row row_;
  bool closed_ = false;
};

/// Releasing a request waits for its callback, so the exchange must close first.
struct Pair {
  RowExchange exchange;
  api::Request lender;
  api::Request borrower;

  ~Pair() { exchange.close(); }
};

/// `against` may be empty.
void add_score(Row row, Row against, api::Token next, PerplexitySums& scores) {
  const tenon_score score = api::score_token(row, next, against);
  ++scores.tokens;
  scores.negative_log_likelihood -= score.logprob;
  scores.against_negative_log_likelihood -= score.reference_logprob;
  scores.kl_divergence += score.kl_divergence;
  scores.agreements += score.same_top_token ? 1 : 0;
}

}  // namespace

void score_sequence(const api::Model& model, const api::Model* against,
                    std::span<const api::Token> tokens, PerplexitySums& scores) {
  const auto inputs = tokens.first(tokens.size() - 1);
  if (!against) {
    const auto score = [&](uint32_t position, Row row) {
      add_score(row, {}, tokens[position + 1], scores);
      return true;
    };
    wait(request_logits(model, inputs, {.on_logits = score}));
    return;
  }

  Pair pair;
  const auto lend = [&](uint32_t /*position*/, Row row) { return pair.exchange.lend(row); };
  const auto compare = [&](uint32_t position, Row row) {
    return pair.exchange.borrow(
        [&](Row other) { add_score(row, other, tokens[position + 1], scores); });
  };
  const auto close = [&](const api::Result&, const api::Error*) { pair.exchange.close(); };
  pair.lender = request_logits(*against, inputs, {.on_logits = lend, .on_finish = close});
  pair.borrower = request_logits(model, inputs, {.on_logits = compare, .on_finish = close});
  wait(pair.borrower);
  wait(pair.lender);
}

}  // namespace tenon::cli
