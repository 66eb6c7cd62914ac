#include <algorithm>
#include <cmath>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/scoring.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

using Tokens = std::vector<api::Token>;

constexpr uint32_t default_window = 512;

struct Corpus {
  Tokens opening;  ///< What the tokenizer puts before any text: BOS, or nothing.
  Tokens text;
};

Corpus make_corpus(const api::Tokenizer& tokenizer, std::string_view text) {
  Tokens opening = tokenizer.tokenize("a");
  opening.erase(std::ranges::search(opening, tokenizer.tokenize("a", false)).begin(),
                opening.end());
  return {opening, tokenizer.tokenize(without_byte_order_mark(text), false)};
}

/// The model to compare with, if any flag asks for one. The others' values are the first model's.
std::optional<api::Model> load_against(const PerplexityOptions& options, const LoadedModel& loaded,
                                       Console& console) {
  if (!options.against && options.against_settings.empty()) return std::nullopt;
  const std::string name = options.against.value_or(options.model.name);
  api::Model against = load_model(loaded.runtime, name, console, options.against_settings);
  if (against.info().vocabulary != loaded.info.vocabulary) {
    fail(ErrorKind::unsupported, "cannot compare vocabularies of {} and {} tokens",
         loaded.info.vocabulary, against.info().vocabulary);
  }
  return against;
}

uint32_t choose_window(const PerplexityOptions& options, uint32_t context, const Corpus& corpus) {
  const uint32_t window = options.window.value_or(std::min(default_window, context));
  if (window > context) {
    fail(ErrorKind::invalid_argument, "--window is {}, but the context holds {} tokens", window,
         context);
  }
  if (window <= std::max<size_t>(corpus.opening.size(), 1)) {
    fail(ErrorKind::invalid_argument, "a window of {} has no room for a token to predict", window);
  }
  return window;
}

Scores score(const api::Model& model, const api::Model* against, const Corpus& corpus,
             uint32_t window, Console& console) {
  Scores scores;
  for (std::span<const api::Token> rest = corpus.text; !rest.empty();) {
    console.progress("scoring", corpus.text.size() - rest.size(), corpus.text.size(),
                     Console::Unit::tokens);
    const size_t count = std::min(window - corpus.opening.size(), rest.size());
    Tokens sequence = corpus.opening;
    sequence.insert(sequence.end(), rest.begin(), rest.begin() + count);
    if (sequence.size() > 1) score_sequence(model, against, sequence, scores);
    rest = rest.subspan(count);
  }
  console.end_progress();
  return scores;
}

void print_scores(const Scores& scores, uint32_t window, bool compared, bool as_json) {
  const auto mean = [&scores](double sum) { return sum / static_cast<double>(scores.tokens); };
  Json json = {{"tokens", scores.tokens}, {"window", window}};
  std::string text = fmt::format("{:<20}{} in windows of {}\n", "tokens", scores.tokens, window);
  const auto add = [&](const char* key, std::string_view label, double value) {
    json[key] = value;
    text += fmt::format("{:<20}{:.6g}\n", label, value);
  };
  add("perplexity", "perplexity", std::exp(mean(scores.surprise)));
  if (compared) {
    add("against_perplexity", "against perplexity", std::exp(mean(scores.against_surprise)));
    add("mean_kl_divergence", "mean KL divergence", mean(scores.divergence));
    add("top1_agreement", "top-1 agreement", mean(static_cast<double>(scores.agreements)));
  }
  as_json ? print_json(json) : print(text);
}

}  // namespace

void perplexity(const PerplexityOptions& options, Console& console) {
  const std::string text = read_input(options.file);
  const LoadedModel loaded(options.model, console);
  Corpus corpus = make_corpus(loaded.model.tokenizer(), text);

  const std::optional<api::Model> against = load_against(options, loaded, console);
  if (options.against && against->info().has_tokenizer &&
      make_corpus(against->tokenizer(), text).text != corpus.text) {
    fail(ErrorKind::unsupported, "cannot compare {} and {}: they tokenize the text differently",
         options.model.name, *options.against);
  }

  corpus.text.resize(std::min<size_t>(corpus.text.size(), options.max_tokens.value_or(UINT32_MAX)));
  if (corpus.text.size() < (corpus.opening.empty() ? 2 : 1)) {
    fail(ErrorKind::invalid_file, "{} is too short: there is no token to predict", options.file);
  }
  const uint32_t context = std::min(loaded.info.context, against ? against->info().context : ~0U);
  const uint32_t window = choose_window(options, context, corpus);
  const Scores scores = score(loaded.model, against ? &*against : nullptr, corpus, window, console);
  print_scores(scores, window, against.has_value(), options.json);
}

}  // namespace tenon::cli
