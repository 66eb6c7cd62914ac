#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

class ReplyBuilder;
struct ReplyRules;

/// How a family of models writes a tool call. Each has one file in `syntaxes`. Its grammar both
/// constrains a reply and, through its marks, reads it, so the two cannot disagree.
struct CallSyntax {
  /// Whether a template writes this syntax, from its prompt for a call of the tool "probe" whose
  /// first argument is "key". The prompt has no white space.
  bool (*is_written_in)(std::string_view prompt);

  ReplyRules (*rules)(ReplyBuilder& reply);

  std::vector<std::string_view> markers;    ///< Its tags, which may be control tokens.
  std::vector<std::string_view> handovers;  ///< Tokens that end a reply so that a tool can run.

  /// Ends a tool's result, in a syntax where the reply follows it with no header.
  std::string_view result_close;

  // In a syntax whose messages all have headers, and so reasoning has no tags of its own.
  std::string_view header_start;  ///< Goes before the next two, if the template leaves it out.
  std::string_view answer_header;
  std::string_view reasoning_header;
  std::string_view message_close;

  /// Jinja that writes a message's `content` and `tool_calls`, for templates that list tools but
  /// leave it to the client to write calls. Their tokenizers have the first marker.
  std::string_view call_writer;

  /// Jinja of one line that sets `listing` from `tools`, for templates that write calls but leave
  /// it to the client to list the tools. Their tokenizers have the first marker.
  std::string tool_lister;
};

const CallSyntax& deepseek_syntax();
const CallSyntax& deepseek_fenced_syntax();
const CallSyntax& dsml_function_syntax();
const CallSyntax& dsml_spaced_syntax();
const CallSyntax& dsml_tool_syntax();
const CallSyntax& gemma_syntax();
const CallSyntax& glm_syntax();
const CallSyntax& granite_syntax();
const CallSyntax& harmony_syntax();
const CallSyntax& hermes_syntax();  ///< Also for templates that know no tools.
const CallSyntax& inkling_syntax();
const CallSyntax& kimi_syntax();
const CallSyntax& llama_syntax();
const CallSyntax& minimax_syntax();
const CallSyntax& mistral_list_syntax();
const CallSyntax& mistral_names_syntax();
const CallSyntax& muse_syntax();
const CallSyntax& nemotron_syntax();
const CallSyntax& pythonic_syntax();
const CallSyntax& xml_syntax();

/// In the order in which they are tried on a template.
std::span<const CallSyntax* const> call_syntaxes();

}  // namespace tenon
