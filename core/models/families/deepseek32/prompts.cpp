#include "core/models/families/deepseek32/prompts.hpp"

#include <string_view>

namespace tenon {
namespace {

constexpr std::string_view shared_macros = R"jinja(
{%- set thinks = thinking if thinking is defined else enable_thinking %}
{%- set has_system = messages and messages[0].role == 'system' %}
{%- set turns = messages[1:] if has_system else messages %}
{%- set roles = turns | map(attribute='role') | list %}
{%- for role in roles if role not in ('user', 'assistant', 'tool') %}
  {{- raise_exception('No message of the role ' ~ role ~ ' can stand here') }}
{%- endfor %}

{%- macro sketch(block, name) %}
  {{- '<｜DSML｜' ~ block ~ '>\n<｜DSML｜invoke name="' ~ name ~ '">\n' }}
  {{- '<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE' }}
  {{- '</｜DSML｜parameter>\n...\n</｜DSML｜invoke>\n<｜DSML｜invoke name="' ~ name ~ '2">\n...\n' }}
  {{- '</｜DSML｜invoke>\n</｜DSML｜' ~ block ~ '>' }}
{%- endmacro %}

{%- macro schemas() %}
  {%- for tool in tools %}{{ (tool.function or tool) | tojson ~ '\n' }}{% endfor %}
{%- endmacro %}

{%- macro reply(message, block, keeps_reasoning) %}
  {{- '<think>' ~ message.reasoning_content if thinks and keeps_reasoning }}
  {{- '</think>' ~ message.content }}
  {%- for call in message.tool_calls %}
    {{- '\n\n<｜DSML｜' ~ block ~ '>\n' if loop.first }}
    {{- '<｜DSML｜invoke name="' ~ call.function.name ~ '">\n' }}
    {%- for key, value in call.function.arguments.items() %}
      {{- '<｜DSML｜parameter name="' ~ key ~ '" string="' ~ (value is string) | tojson ~ '">' }}
      {{- value if value is string else value | tojson }}
      {{- '</｜DSML｜parameter>' ~ ('' if loop.last else '\n') }}
    {%- endfor %}
    {{- '\n</｜DSML｜invoke>\n' }}
    {{- '</｜DSML｜' ~ block ~ '>' if loop.last }}
  {%- endfor %}
  {{- '<｜end▁of▁sentence｜>' }}
{%- endmacro %}

{%- set last = namespace(question=-1) %}
{%- for role in roles %}
  {%- set last.question = loop.index0 if role == 'user' else last.question %}
{%- endfor %}
{{- bos_token }})jinja";

constexpr std::string_view v32_turns = R"jinja(
{{- messages[0].content if has_system }}
{%- if tools %}
  {{- "\n\n## Tools\n\nYou have access to a set of tools you can use to answer the user's " }}
  {{- 'question.\nYou can invoke functions by writing a "<｜DSML｜function_calls>" block like ' }}
  {{- 'the following as part of your reply to the user:\n' }}
  {{- sketch('function_calls', '$FUNCTION_NAME') }}
  {{- '\n\nString and scalar parameters should be specified as is without any escaping or ' }}
  {{- 'quotes, while lists and objects should use JSON format. The "string" attribute should ' }}
  {{- 'be set to "true" for string type parameters and "false" for other types (numbers, ' }}
  {{- 'booleans, arrays, objects).\n\nIf the thinking_mode is enabled, then after function ' }}
  {{- 'results you should strongly consider outputting a thinking block. Here is an example:' }}
  {{- '\n\n<｜DSML｜function_calls>\n...\n</｜DSML｜function_calls>\n\n<function_results>\n...\n' }}
  {{- '</function_results>\n\n<think>...thinking about results</think>\n\nHere are the ' }}
  {{- 'functions available in JSONSchema format:\n<functions>\n' ~ schemas() ~ '</functions>\n' }}
{%- endif %}
{%- macro header(before) %}{{ '\n\n' if before == 'tool' else '<｜Assistant｜>' }}{% endmacro %}
{%- for message in turns %}
  {%- set before = none if loop.first else loop.previtem.role %}
  {%- if message.role == 'user' %}
    {{- '<｜User｜>' ~ message.content }}
  {%- elif message.role == 'tool' %}
    {{- '\n\n<function_results>' if before != 'tool' }}
    {{- '\n<result>' ~ message.content ~ '</result>' }}
    {{- '\n</function_results>' if roles[loop.index] != 'tool' }}
  {%- else %}
    {{- header(before) ~ reply(message, 'function_calls', loop.index0 > last.question) }}
  {%- endif %}
{%- endfor %}
{{- header(roles[-1]) ~ ('<think>' if thinks else '</think>') if add_generation_prompt }})jinja";

constexpr std::string_view v4_turns = R"jinja(
{%- if thinks and reasoning_effort == 'max' %}
  {{- 'Reasoning Effort: Absolute maximum with no shortcuts permitted.\nYou MUST be very ' }}
  {{- 'thorough in your thinking and comprehensively decompose the problem to resolve the ' }}
  {{- 'root cause, rigorously stress-testing your logic against all potential paths, edge ' }}
  {{- 'cases, and adversarial scenarios.\nExplicitly write out your entire deliberation ' }}
  {{- 'process, documenting every intermediate step, considered alternative, and rejected ' }}
  {{- 'hypothesis to ensure absolutely no assumption is left unchecked.\n\n' }}
{%- endif %}
{{- messages[0].content if has_system }}
{%- if tools %}
  {{- "\n\n## Tools\n\nYou have access to a set of tools to help answer the user's question. " }}
  {{- 'You can invoke tools by writing a "<｜DSML｜tool_calls>" block like the following:\n\n' }}
  {{- sketch('tool_calls', '$TOOL_NAME') }}
  {{- '\n\nString parameters should be specified as is and set `string="true"`. For all other ' }}
  {{- 'types (numbers, booleans, arrays, objects), pass the value in JSON format and set ' }}
  {{- '`string="false"`.\n\nIf thinking_mode is enabled (triggered by <think>), you MUST ' }}
  {{- 'output your complete reasoning inside <think>...</think> BEFORE any tool calls or ' }}
  {{- 'final response.\n\nOtherwise, output directly after </think> with tool calls or final ' }}
  {{- 'response.\n\n### Available Tool Schemas\n\n' ~ schemas() ~ '\nYou MUST strictly follow ' }}
  {{- 'the above defined tool name and parameter schemas to invoke tool calls.\n' }}
{%- endif %}
{%- set uses_tools = tools or 'tool' in roles %}
{%- for message in turns %}
  {%- if message.role == 'assistant' %}
    {{- '<｜Assistant｜>' ~ reply(message, 'tool_calls', uses_tools or loop.index0 > last.question) }}
  {%- else %}
    {{- '<｜User｜>' if loop.first or loop.previtem.role == 'assistant' else '\n\n' }}
    {%- set is_result = message.role == 'tool' %}
    {{- '<tool_result>' ~ message.content ~ '</tool_result>' if is_result else message.content }}
  {%- endif %}
{%- endfor %}
{{- '<｜Assistant｜>' ~ ('<think>' if thinks else '</think>') if add_generation_prompt }})jinja";

}  // namespace

std::string deepseek32_chat_template() { return std::string(shared_macros).append(v32_turns); }
std::string deepseek4_chat_template() { return std::string(shared_macros).append(v4_turns); }

}  // namespace tenon
