#include <algorithm>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/user_text.hpp"

namespace tenon::cli {

void routing(const RoutingOptions& options, Console& console) {
  constexpr uint32_t longest_window = 2048;
  const std::string text = read_user_text(options.file);
  catch_termination();
  OutputFile file(options.out);
  const ModelSession loaded(options.model, console,
                            {{"count_experts", "true", "routing"}, no_draft_model});
  refuse_to_overwrite(file, loaded, options.file);
  std::vector<api::Token> tokens = loaded.model.tokenizer().tokenize(text);
  tokens.resize(std::min<size_t>(tokens.size(), options.max_tokens.value_or(UINT32_MAX)));
  if (text.empty() || tokens.empty()) fail(ErrorKind::invalid_file, "{} has no text", options.file);

  const auto count = [&](std::span<const api::Token> all) {
    loaded.model.start_profile();
    const size_t window = std::min(longest_window, loaded.info.context);
    for (size_t first = 0; first < all.size(); first += window) {
      console.progress("routing", first, all.size(), Console::Unit::tokens);
      // The last layer runs only on the rows whose logits are wanted.
      wait(request_logits(loaded.model, all.subspan(first, std::min(window, all.size() - first)),
                          {.on_logits = [](uint32_t, std::span<const float>) { return true; }}));
    }
    console.end_progress();
    return Json::parse(loaded.model.stop_profile()).at("experts");
  };
  if (count(std::span(tokens).first(1)).empty()) {
    fail(ErrorKind::unsupported, "{} has no experts to route to", options.model.name);
  }
  const Json profile{
      {"format", "tenon-routing/1"}, {"tokens", tokens.size()}, {"layers", count(tokens)}};
  file.write(profile.dump() + '\n');
  file.commit();
}

}  // namespace tenon::cli
