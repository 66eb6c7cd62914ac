#include "host/cli/responder.hpp"

#include <optional>
#include <random>
#include <utility>

#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

tenon_sampling with_flags(tenon_sampling sampling, const SamplingFlags& flags) {
  sampling.temperature = flags.temperature.value_or(sampling.temperature);
  sampling.top_k = flags.top_k.value_or(sampling.top_k);
  sampling.top_p = flags.top_p.value_or(sampling.top_p);
  sampling.min_p = flags.min_p.value_or(sampling.min_p);
  sampling.repetition_penalty = flags.repetition_penalty.value_or(sampling.repetition_penalty);
  sampling.frequency_penalty = flags.frequency_penalty.value_or(sampling.frequency_penalty);
  sampling.presence_penalty = flags.presence_penalty.value_or(sampling.presence_penalty);
  sampling.logit_bias = flags.logit_bias.data();
  sampling.logit_bias_count = flags.logit_bias.size();
  sampling.seed = flags.seed ? *flags.seed : random_seed();
  return sampling;
}

}  // namespace

Responder::Responder(const RunOptions& options, Console& console)
    : options_(options),
      console_(console),
      loaded_(options.model, console),
      adapter_(sole_adapter(loaded_.model)),
      tokenizer_(loaded_.model.tokenizer()) {
  if (!options.raw && !loaded_.info.has_chat_template) {
    fail(ErrorKind::unsupported,
         "{} has no chat template, so it cannot chat. Pass --raw to have it continue the text",
         options.model.name);
  }
}

std::vector<api::Token> Responder::prompt_for(const std::string& message) const {
  if (options_.raw) return tokenizer_.tokenize(message);
  std::vector<api::Message> messages;
  if (options_.system) messages.push_back({"system", *options_.system});
  messages.insert(messages.end(), turns_.begin(), turns_.end());
  messages.push_back({"user", message});
  return tokenizer_.chat(messages);
}

std::string Responder::reply(std::span<const api::Token> prompt) const {
  std::string text;
  const auto stream = [&text](api::Token /*token*/, std::string_view piece) {
    if (interrupted()) return false;
    text += piece;
    print(piece);
    return true;
  };
  std::optional<api::Result> result;
  try {
    result = wait(loaded_.model.generate(prompt, generate_options(), {.on_token = stream}));
  } catch (...) {
    if (!interrupted()) {
      if (!text.empty()) print("\n");
      throw;
    }
  }
  print("\n");
  if (result && result->reason == TENON_FINISH_LENGTH) explain_cut(*result);
  return text;
}

void Responder::remember(std::string message, std::string reply) {
  turns_.push_back({"user", std::move(message)});
  turns_.push_back({"assistant", std::move(reply)});
}

api::GenerateOptions Responder::generate_options() const {
  const tenon_sampling sampling = with_flags(loaded_.model.sampling(), options_.sampling);
  console_.log().debug("sampling with --seed {} --temperature {} --top-k {} --top-p {} --min-p {}",
                       sampling.seed, sampling.temperature, sampling.top_k, sampling.top_p,
                       sampling.min_p);
  return {.max_tokens = options_.max_tokens.value_or(0),
          .sampling = sampling,
          .stop_strings = options_.stop_strings,
          .continue_text = options_.raw,
          .adapter = adapter_};
}

void Responder::explain_cut(const api::Result& result) const {
  if (result.generated_tokens == options_.max_tokens) {
    console_.log().info("the reply was cut off by --max-tokens {}", result.generated_tokens);
  } else {
    console_.log().warn("the reply was cut off: the context of {} tokens is full", context());
  }
}

}  // namespace tenon::cli
