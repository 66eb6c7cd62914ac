"""For any arguments that a schema allows, what a template writes is accepted and read back."""

import json

import pytest
from support.arguments import as_json_schema, random_arguments
from support.schemas import validate
from support.written_calls import SYNTAXES

SEEDS = [range(100), pytest.param(range(100, 1000), marks=pytest.mark.full)]


def check_seeds(driver, syntax, seeds):
    for seed in seeds:
        schema, arguments = random_arguments(seed)
        validate(arguments, as_json_schema(schema))
        tools = [{"function": {"name": "f", "parameters": schema, "strict": True}}]
        text = syntax.write(arguments)
        tokens = driver.tokenizer.encode(text + syntax.end_token).ids
        # A forced call has another grammar around it than one that the model chooses.
        reply = driver.read(syntax.source, tokens, tools, tool_name="f" * (seed % 2))
        context = f"seed {seed}: {json.dumps(schema)}\n{text!r}"
        assert (reply.banned_at, reply.is_cut_short, reply.text) == (None, False, ""), context
        [(name, reading)] = reply.calls
        assert name == "f"
        try:
            syntax.check_reading(schema, arguments, reading)
        except Exception as error:
            raise AssertionError(context) from error


@pytest.mark.parametrize("name", SYNTAXES)
@pytest.mark.parametrize("seeds", SEEDS, ids=["some", "many"])
def test_in_each_syntax(drivers, name, seeds):
    check_seeds(drivers(SYNTAXES[name].family), SYNTAXES[name], seeds)


@pytest.mark.parametrize(
    ("name", "tags"),
    [("gemma", '<|tool_call> <tool_call|> <|"|>'), ("mistral_names", "[TOOL_CALLS] [ARGS]")],
)
@pytest.mark.parametrize("seeds", SEEDS, ids=["some", "many"])
def test_where_the_tags_are_no_control_tokens(drivers, name, tags, seeds):
    check_seeds(drivers(SYNTAXES[name].family, tags), SYNTAXES[name], seeds)


@pytest.mark.parametrize("name", SYNTAXES)
def test_the_most_tools_fit_with_many_parameters_each(drivers, name):
    syntax = SYNTAXES[name]
    words = ["repository", "branch_name", "max_results", "include_hidden", "query", "timeout"]
    kinds = ["string", "string", "integer", "boolean", "string", "number"]
    tools = []
    for n in range(1024):
        properties = {f"{w}_{n}": {"type": kind} for w, kind in zip(words, kinds, strict=True)}
        tools.append({"name": f"tool_{n}" if n else "f", "parameters": {"properties": properties}})
    driver = drivers(syntax.family)
    tokens = driver.tokenizer.encode(syntax.write({"query_0": "a"}) + syntax.end_token).ids
    assert driver.read(syntax.source, tokens, tools).calls == [("f", {"query_0": "a"})]
