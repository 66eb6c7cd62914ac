// sampling_driver VOCABULARY [FIELD=VALUE]...
//
// Samples each row of f32 logits on stdin as the next token of one reply. For each it writes the
// token (i32) and the row as the sampler left it. `prompt=ID` and `bias=ID:VALUE` may be repeated.

#include <cstdio>
#include <string>

#include "core/sampling/sampler.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

void set(SamplingOptions& options, const std::string& field, const std::string& value) {
  if (field == "temperature") {
    options.temperature = std::stof(value);
  } else if (field == "top_k") {
    options.top_k = std::stoi(value);
  } else if (field == "top_p") {
    options.top_p = std::stof(value);
  } else if (field == "min_p") {
    options.min_p = std::stof(value);
  } else if (field == "repetition_penalty") {
    options.repetition_penalty = std::stof(value);
  } else if (field == "bias") {
    options.logit_bias.emplace_back(std::stoi(value), std::stof(value.substr(value.find(':') + 1)));
  } else {
    fail(ErrorKind::invalid_argument, "unknown field {}", field);
  }
}

void run(const std::vector<std::string>& arguments) {
  std::vector<float> row(std::stoul(arguments.at(0)));
  SamplingOptions options;
  std::vector<TokenId> prompt;
  for (const std::string& argument : std::span(arguments).subspan(1)) {
    const std::string field = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(field.size() + 1);
    if (field == "prompt") {
      prompt.push_back(std::stoi(value));
    } else {
      set(options, field, value);
    }
  }
  Sampler sampler(options, row.size(), prompt);
  uint32_t position = prompt.size();
  while (std::fread(row.data(), sizeof(float), row.size(), stdin) == row.size()) {
    const TokenId token = sampler.sample(row, position++);
    std::fwrite(&token, sizeof token, 1, stdout);
    std::fwrite(row.data(), sizeof(float), row.size(), stdout);
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  try {
    tenon::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
