// The body of a request, from its route to its prompt, and the writing of its reply or refusal.

#include <array>
#include <deque>

#include <nlohmann/json.hpp>

#include "host/server/http/routes.hpp"
#include "host/server/openai/replies.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_model_folder.hpp"

namespace tenon::fuzz {
namespace {

using namespace server;

/// For a template that knows nothing of tools, and for one that takes a single call a turn.
const std::deque<ChatFormat>& chat_formats() {
  static std::deque<api::Model> models;
  static const std::deque<ChatFormat> formats = [] {
    const testing::TinyModel with_tools{
        .chat_template =
            "{{ tools | tojson }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
            "{% if m.tool_calls | length > 1 %}{{ raise_exception('one call') }}{% endif %}"
            "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}{% endfor %}"
            "{% endfor %}"};
    const api::Runtime runtime({.settings = {{"threads", "1"}, {"backends.prefer", "reference"}}});
    std::deque<ChatFormat> all;
    for (const testing::TinyModel& model : {testing::TinyModel{}, with_tools}) {
      const testing::TinyModelFolder folder(model);
      all.emplace_back(models.emplace_back(runtime.load_model(folder.path())));
    }
    return all;
  }();
  return formats;
}

void make_prompts(const Chat& chat) {
  for (const ChatFormat& format : chat_formats()) {
    try {
      format.prompt(chat);
    } catch (const api::Error& error) {
      promise(error.kind() == TENON_ERROR_INVALID_ARGUMENT, error.what());
    }
  }
}

}  // namespace

void requests(Bytes input) {
  constexpr std::array paths{"/v1/chat/completions", "/v1/completions", "/v1/responses",
                             "/v1/embeddings",       "/v1/messages",    "/v1/messages/count_tokens",
                             "/v1/systemone"};
  const Route& route = *find_route(paths[take_byte(input) % paths.size()]);
  try {
    const Call call = route.post(input);
    for (const Input& one : call.generation.inputs) {
      if (const auto* chat = std::get_if<Chat>(&one)) make_prompts(*chat);
      if (const auto* question = std::get_if<Question>(&one)) make_prompts(question->chat({}));
    }
    if (call.stream) call.writer->open({.model = "tiny", .choices = call.generation.replies});
    note("accepted");
  } catch (const ApiError& error) {
    const Refusal refusal = route.refuse != nullptr
                                ? route.refuse(error)
                                : Refusal{error.status, openai::write_error(error)};
    note(error.message);
    promise(refusal.status / 100 == 4, "a bad request is the client's fault");
    promise(nlohmann::json::accept(refusal.body), "a refusal is JSON");
  }
}

}  // namespace tenon::fuzz
