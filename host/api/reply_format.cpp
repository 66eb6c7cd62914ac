#include "host/api/reply_format.hpp"

#include <utility>

#include <fmt/format.h>

#include "host/api/model.hpp"

namespace tenon::library {
namespace {

ReplyOptions read_options(const tenon_reply_options& given) {
  check_flags(given.flags,
              TENON_REPLY_LENIENT | TENON_REPLY_SINGLE_CALL | TENON_REPLY_NO_REASONING |
                  TENON_REPLY_NOT_CHAT | TENON_REPLY_CONTINUES,
              "options.flags");
  if (given.tool_choice < TENON_TOOLS_AUTO || given.tool_choice > TENON_TOOLS_REQUIRED) {
    fail(ErrorKind::invalid_argument, "there is no tool_choice {}", given.tool_choice);
  }
  ReplyOptions options{.is_lenient = (given.flags & TENON_REPLY_LENIENT) != 0,
                       .tool_choice = static_cast<ToolChoice>(given.tool_choice),
                       .is_single_call = (given.flags & TENON_REPLY_SINGLE_CALL) != 0,
                       .may_reason = (given.flags & TENON_REPLY_NO_REASONING) == 0,
                       .is_chat = (given.flags & TENON_REPLY_NOT_CHAT) == 0,
                       .continues = (given.flags & TENON_REPLY_CONTINUES) != 0};
  if (given.json_schema != nullptr) options.schema = given.json_schema;
  if (given.tools_json != nullptr) options.tools_json = given.tools_json;
  for (const char* name : array(given.allowed_tools, given.allowed_tool_count, "allowed_tools")) {
    options.allowed_tools.emplace_back(required_text(name, "an allowed tool"));
  }
  if (given.tool_name != nullptr && *given.tool_name != '\0') {
    if (!options.allowed_tools.empty()) {
      fail(ErrorKind::invalid_argument, "the options have both tool_name and allowed_tools");
    }
    options.allowed_tools = {given.tool_name};
  }
  return options;
}

}  // namespace

CompiledFormat::CompiledFormat(std::shared_ptr<const Text> of_model, const ReplyOptions& options,
                               Reservation memory)
    : text(std::move(of_model)),
      format(text->style(), options, std::move(memory)),
      unenforced(fmt::to_string(fmt::join(format.unenforced(), ", "))) {}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_reply_format_create(const tenon_model* model, const tenon_reply_options* options,
                                       tenon_reply_format** format) {
  return guarded([&] {
    cleared(format, "format");
    const LoadedModel& loaded = *required(model, "model").state;
    *format = new tenon_reply_format{std::make_shared<const CompiledFormat>(
        loaded.text(), read_options(read_struct(options, "options")),
        tenon::Reservation(loaded.model().account(), tenon::MemoryUse::requests))};
  });
}

const char* tenon_reply_format_get_unenforced(const tenon_reply_format* format) {
  return format != nullptr ? format->state->unenforced.c_str() : "";
}

void tenon_reply_format_release(tenon_reply_format* format) { delete format; }
