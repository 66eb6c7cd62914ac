// Fits chats and reads replies for the Python tests, with the tokenizer in the folder that it is
// given. Each line of input is a JSON object with a "template" and "tools", and one of these:
//
//   "messages", "variables", "continues"   gives {"prompt"}
//   "tokens", "tool_name", "logit"         gives {"parts", "banned_at"}, as a model would write
//                                          them that gives each that logit, and other tokens 0.
//                                          The last ends the reply.
//
// A failure gives {"error"}.

#include <cmath>
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/text/chat/fitted_template.hpp"
#include "core/text/reply/reply_reader.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {
namespace {

using Json = nlohmann::json;

struct Model {
  Model(const TextAssets& assets, const ChatTemplate& source)
      : style(*assets.tokenizer, find_conventions(source, *assets.tokenizer), assets.end_tokens),
        plain(source, style.conventions().knows_tools, false, style.conventions().reasoning_tags()),
        with_tools(source, style.conventions().knows_tools, true,
                   style.conventions().reasoning_tags()) {}

  ChatStyle style;
  FittedTemplate plain;
  FittedTemplate with_tools;
};

Json fit(const Model& model, const Json& request) {
  const ChatInput input{request.at("messages"), request.at("tools"), request.at("variables")};
  const FittedTemplate& chosen = input.tools_json.empty() ? model.plain : model.with_tools;
  return {{"prompt", chosen.render(input, request.at("continues")).text}};
}

Json read(const Model& model, const Json& request) {
  ReplyOptions options{.tools_json = request.at("tools")};
  if (const std::string name = request.at("tool_name"); !name.empty()) {
    options.tool_choice = ToolChoice::required;
    options.allowed_tools = {name};
    options.is_single_call = true;
  }
  const ReplyFormat format(model.style, options);
  const Tokenizer& tokenizer = model.style.tokenizer();
  const std::unique_ptr<Constraint> constraint = format.constraint({});
  ReplyReader reader(format, {}, TextStream(tokenizer, {}, true));
  const std::vector<TokenId> tokens = request.at("tokens");
  Json parts = Json::array();
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (constraint) {
      std::vector<float> logits(tokenizer.size());
      logits.at(tokens[i]) = request.at("logit");
      constraint->restrict(logits);
      if (std::isinf(logits[tokens[i]])) return {{"parts", parts}, {"banned_at", i}};
      constraint->accept(tokens[i]);
    }
    for (const ReplyPart& part :
         i + 1 < tokens.size() ? reader.push(tokens[i]) : reader.finish(true)) {
      parts.push_back({part.kind, part.text, i});
    }
  }
  return {{"parts", parts}, {"banned_at", nullptr}, {"is_cut_short", reader.is_cut_short()}};
}

void serve(const char* folder) {
  const TextAssets assets = load_text_assets(folder, {});
  std::map<std::string, std::optional<Model>> models;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    Json reply;
    try {
      const std::string text = request.at("template");
      std::optional<Model>& model = models[text];
      if (!model)
        model.emplace(assets,
                      completed_for_tools({text, assets.special_tokens}, *assets.tokenizer));
      reply = request.contains("tokens") ? read(*model, request) : fit(*model, request);
    } catch (const Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tenon::serve(argv[1]);
}
