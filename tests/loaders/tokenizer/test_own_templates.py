"""The templates that Tenon gives to DeepSeek V3.2 and V4, which are published without one."""

import json

import gguf
import pytest
from support.templates import render_with_transformers
from support.tiny_models import add_byte_tokenizer, make_tiny

TOOLS = [{"type": "function", "function": {"name": n, "description": "Tells"}} for n in "fg"]
CALLS = [
    {"id": "a", "function": {"name": "f", "arguments": {"city": "Oslo", "days": [1, None]}}},
    {"id": "b", "function": {"name": "g", "arguments": {"is_wet": True}}},
]
CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi.", "reasoning_content": "A greeting."},
    {"role": "user", "content": "Rain?"},
    {"role": "assistant", "content": "Wait.", "reasoning_content": "Ask.", "tool_calls": CALLS},
    {"role": "tool", "content": "Yes.", "tool_call_id": "a"},
    {"role": "tool", "content": "Very.", "tool_call_id": "b"},
    {"role": "assistant", "content": "Yes.", "reasoning_content": "It is."},
    {"role": "user", "content": "Thanks."},
]
BLOCKS = {"deepseek_v32": "function_calls", "deepseek_v4": "tool_calls"}
THEIRS = {"deepseek_v32": "V3.2", "deepseek_v4": "V4"}


@pytest.fixture(scope="module", params=BLOCKS)
def model(request, tmp_path_factory):
    folder = make_tiny(tmp_path_factory.mktemp("m"), request.param, max_position_embeddings=4096)
    return request.param, add_byte_tokenizer(folder)


def template_of(tenon, folder, out):
    tenon("quantize", folder, "--type", "Q8_0", "--out", out)
    return gguf.GGUFReader(out).fields["tokenizer.chat_template"].contents()


def test_a_chat_with_tools_is_served_in_the_models_own_syntax(tenon, serve, model, tmp_path):
    model_type, folder = model
    parameters = {"type": "object", "properties": {}, "additionalProperties": False}
    function = {"name": "f", "description": "Tells", "parameters": parameters}
    tools = [{"type": "function", "function": function}]
    request = {"messages": CHAT[:4], "tools": tools, "tool_choice": "required", "max_tokens": 300}
    request |= {"parallel_tool_calls": False, "reasoning_effort": "none"}
    reply = serve(folder).post("/v1/chat/completions", request)
    [call] = reply.json()["choices"][0]["message"]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("f", {})

    template = template_of(tenon, folder, tmp_path / "m.gguf")
    prompt = render_with_transformers(template, CHAT[:4], tools)
    assert f"<｜DSML｜{BLOCKS[model_type]}>" in prompt
    assert reply.json()["usage"]["prompt_tokens"] == len(prompt.encode()) - len("<s>") + 1


@pytest.mark.full
def test_the_prompts_are_those_of_llama_cpps_templates(tenon, model, llama_cpp_source, tmp_path):
    """Except that its V3.2 opens the reasoning that it closes at once, which DeepSeek does not."""
    model_type, folder = model
    ours = template_of(tenon, folder, tmp_path / "m.gguf")
    path = llama_cpp_source / f"models/templates/deepseek-ai-DeepSeek-{THEIRS[model_type]}.jinja"
    switches = [{}, {"enable_thinking": True}, {"thinking": True, "reasoning_effort": "max"}]
    for end in (2, 4, 7, 9):
        for tools in (None, TOOLS):
            for variables in switches:
                expected = render_with_transformers(
                    path.read_text(), CHAT[:end], tools, **variables
                )
                expected = expected.replace("<think></think>", "</think>")
                assert render_with_transformers(ours, CHAT[:end], tools, **variables) == expected
