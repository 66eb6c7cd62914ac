#include <algorithm>
#include <cmath>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/scoring.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/user_text.hpp"
#include "host/common/corpus.hpp"

namespace tenon::cli {
namespace {

using Tokens = std::vector<api::Token>;

Corpus read_corpus(const api::Model& model, std::string_view text,
                   const PerplexityOptions& options) {
  const api::Tokenizer tokenizer = model.tokenizer();
  const auto tokenize = [&](std::string_view part, bool add_special) {
    return tokenizer.tokenize(part, add_special);
  };
  return {tokenize, text, options.max_tokens};
}

/// The model to compare with, if any flag asks for one. The others' values are the first model's.
std::optional<api::Model> load_against(const PerplexityOptions& options, const ModelSession& loaded,
                                       Console& console) {
  if (!options.against && options.against_settings.empty()) return std::nullopt;
  const std::string name = options.against.value_or(options.model.name);
  std::vector<api::Setting> settings = options.against_settings;
  settings.push_back(no_draft_model);
  api::Model against = load_model(loaded.runtime, name, console, settings);
  if (against.info().vocabulary != loaded.info.vocabulary) {
    fail(ErrorKind::unsupported, "cannot compare vocabularies of {} and {} tokens",
         loaded.info.vocabulary, against.info().vocabulary);
  }
  return against;
}

PerplexitySums score(const api::Model& model, const api::Model* against, const Corpus& corpus,
                     uint32_t window, Console& console) {
  PerplexitySums scores;
  corpus.for_each_window(window, [&](const Tokens& sequence, size_t done) {
    console.progress("scoring", done, corpus.text.size(), Console::Unit::tokens);
    if (sequence.size() > 1) score_sequence(model, against, sequence, scores);
  });
  console.end_progress();
  return scores;
}

void print_scores(const PerplexitySums& scores, uint32_t window, bool compared, bool as_json) {
  const auto mean = [&scores](double sum) { return sum / static_cast<double>(scores.tokens); };
  Json json = {{"tokens", scores.tokens}, {"window", window}};
  std::string text = fmt::format("{:<20}{} in windows of {}\n", "tokens", scores.tokens, window);
  const auto add = [&](const char* key, std::string_view label, double value) {
    json[key] = value;
    text += fmt::format("{:<20}{:.6g}\n", label, value);
  };
  add("perplexity", "perplexity", std::exp(mean(scores.negative_log_likelihood)));
  if (compared) {
    add("against_perplexity", "against perplexity",
        std::exp(mean(scores.against_negative_log_likelihood)));
    add("mean_kl_divergence", "mean KL divergence", mean(scores.kl_divergence));
    add("top1_agreement", "top-1 agreement", mean(static_cast<double>(scores.agreements)));
  }
  as_json ? print_json(json) : print(text);
}

}  // namespace

void perplexity(const PerplexityOptions& options, Console& console) {
  const std::string text = read_user_text(options.file);
  const ModelSession loaded(options.model, console, {no_draft_model});
  const Corpus corpus = read_corpus(loaded.model, text, options);

  const std::optional<api::Model> against = load_against(options, loaded, console);
  if (options.against && against->info().has_tokenizer &&
      read_corpus(*against, text, options).text != corpus.text) {
    fail(ErrorKind::unsupported, "cannot compare {} and {}: they tokenize the text differently",
         options.model.name, *options.against);
  }

  if (corpus.text.size() < (corpus.opening.empty() ? 2 : 1)) {
    fail(ErrorKind::invalid_file, "{} is too short: there is no token to predict", options.file);
  }
  const uint32_t context = std::min(loaded.info.context, against ? against->info().context : ~0U);
  const uint32_t window = corpus.choose_window(options.window, context);
  const PerplexitySums scores =
      score(loaded.model, against ? &*against : nullptr, corpus, window, console);
  print_scores(scores, window, against.has_value(), options.json);
}

}  // namespace tenon::cli
