"""Tiny models that have a real vocabulary, and a family's chat template and control tokens."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save_file
from support.templates import published
from tokenizers import AddedToken, Tokenizer

# The older Mistral models' way with tools, for which `trl` has no template.
LISTED_CALLS = """\
{%- if tools %}[AVAILABLE_TOOLS]{{ tools | tojson }}[/AVAILABLE_TOOLS]{% endif %}
{%- for message in messages if message.role not in ('system', 'tool') and not message.tool_calls %}
    {%- if (message.role == 'user') != (loop.index0 is even) %}{{ raise_exception('alternate') }}
    {%- elif not message.content %}{{ raise_exception('empty') }}{% endif %}
{%- endfor %}
{%- for message in messages %}
    {%- if message.role == 'system' %}{{ message.content if messages[-1].role == 'user' else '' }}
    {%- elif message.tool_calls %}[TOOL_CALLS][
        {%- for call in message.tool_calls %}
            {{- raise_exception('bad id') if call.id | length != 9 else '' }}
            {{- (call.function | tojson)[:-1] }}, "id": "{{ call.id }}"}
            {{- '' if loop.last else ', ' }}
        {%- endfor %}]</s>
    {%- elif message.role == 'tool' %}[TOOL_RESULTS]{{ message.tool_call_id }} {{ message.content }}
    {%- elif message.role == 'assistant' %}{{ message.content }}</s>
    {%- else %}[INST]{{ message.content }}[/INST]
    {%- endif %}
{%- endfor %}"""

# MiniMax M2's way with tools, likewise. The full tests also take its own template.
INVOKED_CALLS = """\
{%- if tools %}]~b]system\n{{ tools | tojson }}[e~[{% endif %}
{%- for message in messages %}]~b]{{ message.role }}\n
    {%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
    {{- message.content or '' }}
    {%- if message.tool_calls %}<minimax:tool_call>
        {%- for call in message.tool_calls %}<invoke name="{{ call.function.name }}">
            {%- for key, value in call.function.arguments.items() %}<parameter name="{{ key }}">
                {{- value if value is string else value | tojson }}</parameter>
            {%- endfor %}</invoke>
        {%- endfor %}</minimax:tool_call>
    {%- endif %}[e~[
{%- endfor %}
{%- if add_generation_prompt %}]~b]assistant\n<think>{% endif %}"""

# Granite 3's way, likewise: it lists tools, and writes no calls.
UNWRITTEN_CALLS = """\
{%- if tools %}<|start_of_role|>tools<|end_of_role|>{{ tools | tojson }}<|end_of_text|>{% endif %}
{%- for message in messages %}<|start_of_role|>{{ message.role }}<|end_of_role|>
    {{- message.content }}<|end_of_text|>
{%- endfor %}
{%- if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"""


# Kimi K2's way, likewise. A call's id is all that names its tool.
SECTIONED_CALLS = """\
{%- if tools %}<|im_system|>{{ tools | tojson }}<|im_end|>{% endif %}
{%- for message in messages %}<|im_system|>{{ message.role }}<|im_middle|>
    {%- if message.tool_call_id %}## Return of {{ message.tool_call_id }} {% endif %}
    {%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
    {{- message.content or '' }}
    {%- if message.tool_calls %}<|tool_calls_section_begin|>
        {%- for call in message.tool_calls %}<|tool_call_begin|>{{ call.id }}
            {{- '<|tool_call_argument_begin|>' }}
            {{- call.function.arguments | tojson }}<|tool_call_end|>
        {%- endfor %}<|tool_calls_section_end|>
    {%- endif %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|im_system|>assistant<|im_middle|>{% endif %}"""


def template_text(name):
    """One of those above, or one from `trl`."""
    own = {"listed": LISTED_CALLS, "invoked": INVOKED_CALLS, "unwritten": UNWRITTEN_CALLS}
    own["sectioned"] = SECTIONED_CALLS
    return own.get(name) or published(name)


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _in_tags(calls):
    return "\n".join(
        f"<tool_call>\n{_json({'name': name, 'arguments': arguments})}\n</tool_call>"
        for name, arguments in calls
    )


def _xml(calls):
    def parameter(key, value):
        text = _json(value) if isinstance(value, dict | list) else str(value)
        return f"<parameter={key}>\n{text}\n</parameter>\n"

    return "\n".join(
        f"<tool_call>\n<function={name}>\n"
        + "".join(parameter(*item) for item in arguments.items())
        + "</function>\n</tool_call>"
        for name, arguments in calls
    )


def _gemma_value(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma_value(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma_value, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else _json(value)


def _gemma(calls):
    written = (f"<|tool_call>call:{name}{_gemma_value(given)}<tool_call|>" for name, given in calls)
    return "".join(written) + "<|tool_response>"


def _harmony(calls):
    written = (
        f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{_json(given)}"
        for name, given in calls
    )
    return "<|end|><|start|>assistant".join(written) + "<|call|>"


def _llama(calls):
    return "<|python_tag|>" + "; ".join(_json({"name": n, "parameters": a}) for n, a in calls)


def _listed(calls):
    return "[TOOL_CALLS]" + _json(
        [{"name": n, "arguments": a, "id": "a1b2c3d4e"} for n, a in calls]
    )


def _granite(calls):
    return "<|tool_call|>" + _json([{"name": n, "arguments": a} for n, a in calls])


def _named(calls):
    return "".join(f"[TOOL_CALLS]{name}[ARGS]{_json(given)}" for name, given in calls)


def _bare(value):
    return value if isinstance(value, str) else _json(value)


def _glm(calls):
    def pairs(given):
        return "".join(
            f"<arg_key>{k}</arg_key><arg_value>{_bare(v)}</arg_value>" for k, v in given.items()
        )

    return "".join(f"<tool_call>{name}{pairs(given)}</tool_call>" for name, given in calls)


def _invoke(name, given, prefix=""):
    tag = f"{prefix}parameter"
    parameters = "".join(f'<{tag} name="{k}">{_bare(v)}</{tag}>\n' for k, v in given.items())
    return f'<{prefix}invoke name="{name}">\n{parameters}</{prefix}invoke>\n'


def _minimax(calls):
    return f"<minimax:tool_call>\n{''.join(_invoke(*call) for call in calls)}</minimax:tool_call>"


def _muse(calls):
    tag = "atem:function_calls"
    written = (
        f" to={name}<|message|><{tag}>\n{_invoke(name, given, 'atem:')}</{tag}>"
        for name, given in calls
    )
    return "<|eom|><|start|>assistant".join(written)


def _deepseek(calls, body=lambda name, given: f"{name}<｜tool▁sep｜>{_json(given)}"):
    written = "".join(f"<｜tool▁call▁begin｜>{body(*call)}<｜tool▁call▁end｜>" for call in calls)
    return f"<｜tool▁calls▁begin｜>{written}<｜tool▁calls▁end｜>"


def _deepseek_fenced(calls):
    return _deepseek(calls, lambda n, a: f"function<｜tool▁sep｜>{n}\n```json\n{_json(a)}\n```")


def _dsml(calls):
    def parameter(key, value):
        tag, kind = "｜DSML｜ parameter", _json(isinstance(value, str))
        return f'<{tag} name="{key}" string="{kind}">{_bare(value)}</{tag}>\n'

    written = "".join(
        f'<｜DSML｜ invoke name="{name}">\n'
        + "".join(parameter(*item) for item in given.items())
        + "</｜DSML｜ invoke>\n"
        for name, given in calls
    )
    return f"<｜DSML｜ calls>\n{written}</｜DSML｜ calls>"


def _kimi(calls):
    written = "".join(
        f"<|tool_call_begin|>functions.{name}:{number}<|tool_call_argument_begin|>{_json(given)}"
        "<|tool_call_end|>"
        for number, (name, given) in enumerate(calls)
    )
    return f"<|tool_calls_section_begin|>{written}<|tool_calls_section_end|>"


def _inkling(calls):
    return "<|message_model|>".join(
        f"{name}<|content_invoke_tool_json|>{_json({'name': name, 'args': given})}<|end_message|>"
        for name, given in calls
    )


def _pythonic(calls):
    written = (
        f"{name}({', '.join(f'{k}={v!r}' for k, v in given.items())})" for name, given in calls
    )
    return f"<|tool_call_start|>[{', '.join(written)}]<|tool_call_end|>"


@dataclass(frozen=True)
class Family:
    template: str  # For template_text().
    control: str  # The first ends a reply.
    calls: Callable
    reasoning: str | None = None  # What it writes before a call or an answer, with {} for the text.
    answer: str = "{}"
    markers: str = ""  # Tokens of their own that are no control tokens.


CHATML = "<|im_end|> <|im_start|>"
QWEN = "<think> </think> <tool_call> </tool_call>"
MISTRAL = "</s> <s> [INST] [/INST] [TOOL_CALLS] [ARGS] [THINK] [/THINK] [TOOL_RESULTS]"
DEEPSEEK = "<｜end▁of▁sentence｜> <｜User｜> <｜Assistant｜>"
DEEPSEEK_TAGS = (
    "<think> </think> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁sep｜> ｜DSML｜"
)
DEEPSEEK_TAGS += " <｜tool▁call▁begin｜> <｜tool▁call▁end｜>"
FAMILIES = {
    "qwen3": Family("qwen3", CHATML, _in_tags, "<think>\n{}\n</think>\n\n", markers=QWEN),
    "qwen3_5": Family("qwen3_5_think", CHATML, _xml, "{}\n</think>\n\n", markers=QWEN),
    "qwen3_coder": Family("qwen3_coder", CHATML, _xml, markers="<tool_call> </tool_call>"),
    "llama3": Family("llama3_1", "<|eot_id|> <|start_header_id|> <|python_tag|> <s>", _llama),
    "mistral_listed": Family("listed", MISTRAL, _listed),
    "mistral_named": Family("mistral_medium_3_5_v2", MISTRAL, _named, "[THINK]{}[/THINK]"),
    "gemma4": Family(
        "gemma4_v5",
        '<turn|> <|turn> <|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <|"|>',
        _gemma,
        "<|channel>thought\n{}\n<channel|>",
    ),
    "gpt_oss": Family(
        "gptoss",
        "<|return|> <|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|>",
        _harmony,
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
        "<|channel|>final<|message|>{}",
    ),
    "glm": Family(
        "glm4_7",
        "<|user|> <|assistant|> <|observation|>",
        _glm,
        "{}</think>",
        markers=f"{QWEN} <arg_key> </arg_key> <arg_value> </arg_value>",
    ),
    "minimax": Family(
        "invoked",
        "[e~[ ]~b]",
        _minimax,
        "{}\n</think>\n\n",
        markers="<think> </think> <minimax:tool_call> </minimax:tool_call>",
    ),
    "lfm2": Family(
        "lfm2_2_5_v4",
        f"{CHATML} <|tool_call_start|> <|tool_call_end|>",
        _pythonic,
        "<think>{}</think>",
        markers="<think> </think>",
    ),
    "granite3": Family(
        "unwritten", "<|end_of_text|> <|start_of_role|> <|end_of_role|> <|tool_call|>", _granite
    ),
    "muse": Family(
        "muse_glimmer_v2",
        "<|eot|> <|start|> <|message|> <|eom|>",
        _muse,
        " to=self<|message|>{}<|eom|><|start|>assistant",
        " to=user<|message|>{}",
    ),
    "deepseek_v3": Family("deepseekv3_v4", DEEPSEEK, _deepseek_fenced, markers=DEEPSEEK_TAGS),
    "deepseek_v3_1": Family("deepseekv3_v5", DEEPSEEK, _deepseek, markers=DEEPSEEK_TAGS),
    "dsml": Family("deepseekv4_1_flash", DEEPSEEK, _dsml, "{}</think>", markers=DEEPSEEK_TAGS),
    "kimi": Family(
        "sectioned",
        "<|im_end|> <|im_system|> <|im_middle|>",
        _kimi,
        "<think>{}</think>",
        markers="<think> </think> <|tool_calls_section_begin|> <|tool_calls_section_end|> "
        "<|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
    ),
    "inkling": Family(
        "inkling",
        "<|content_model_end_sampling|> <|message_model|> <|message_user|> <|content_thinking|> "
        "<|content_text|> <|content_invoke_tool_json|> <|end_message|>",
        _inkling,
        "<|content_thinking|>{}<|end_message|><|message_model|>",
        "<|content_text|>{}<|end_message|>",
    ),
    "no_tools": Family("gemma", "<end_of_turn> <start_of_turn>", _in_tags),
}


def _write_weights(folder, vocabulary):
    width = 32
    shapes = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
    shapes |= {f"mlp.{name}_proj": (width, width) for name in ("gate", "up", "down")}
    shapes |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {f"layers.0.{name}": shape for name, shape in shapes.items()}
    shapes |= {"embed_tokens": (vocabulary, width), "norm": (width,)}
    rng = np.random.default_rng(0)
    tensors = {f"{name}.weight": rng.normal(0, 0.2, shape) for name, shape in shapes.items()}
    save_file({k: v.astype(np.float32) for k, v in tensors.items()}, folder / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": vocabulary, "hidden_size": width}
    config |= {"intermediate_size": width, "num_hidden_layers": 1, "num_attention_heads": 1}
    config |= {"max_position_embeddings": 16384, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))


def write_family_model(folder, family, real_model):
    """Its logits are nearly flat. Returns its tokenizer."""
    folder.mkdir()
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    tokenizer.add_special_tokens(family.control.split())
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in family.markers.split()])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<|endoftext|>", "eos_token": family.control.split()[0]}
    settings["chat_template"] = template_text(family.template)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    _write_weights(folder, tokenizer.get_vocab_size() + 5)
    return tokenizer
