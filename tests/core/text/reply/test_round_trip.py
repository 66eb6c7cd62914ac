"""For any arguments that a schema allows, what a template writes is accepted and read back."""

import json
import random
import re
from dataclasses import replace

import pytest
from support.arguments import as_json_schema, random_arguments
from support.schemas import validate
from support.written_calls import SYNTAXES, Syntax

SEEDS = [range(100), pytest.param(range(100, 1000), marks=pytest.mark.full)]


def check_seeds(driver, syntax, seeds, skips=lambda _text: False):
    for seed in seeds:
        schema, arguments = random_arguments(seed)
        validate(arguments, as_json_schema(schema))
        tools = [{"function": {"name": "f", "parameters": schema, "strict": True}}]
        text = syntax.write(arguments)
        if skips(text):
            continue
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


def other_templates(folder):
    """Those of other families and versions. `folder` has the ones that `trl` lacks."""
    like = {
        "xml": ["qwen3_8", "nemotron_3_nano", "nemotron_3_5_lightning", folder / "LFM3.jinja"],
        "hermes": [folder / "ibm-granite-granite-4.0.jinja"],
        "minimax": [folder / "MiniMax-M2.jinja"],
        "muse": ["muse_glimmer"],
        "glm": ["glm5", "glm5_1", "glm5_2", "glm5_3"],
        "deepseek": ["deepseekv3_v6"],
        "deepseek_fenced": ["deepseekv3", "deepseekv3_v2"],
        "kimi": [folder / "moonshotai-Kimi-K2.jinja"],
        "inkling": [folder / "thinkingmachines-Inkling-2-Small.jinja"],
        "pythonic": ["lfm2_v2", "lfm2_2_5_v3", "lfm2_2_5_vl"],
    }
    others = [replace(SYNTAXES[name], template=each) for name in like for each in like[name]]
    nano = folder / "NVIDIA-Nemotron-Nano-v2.jinja"
    for version, block in {"3.2": "function_calls", "4": "tool_calls"}.items():
        template = folder / f"deepseek-ai-DeepSeek-V{version}.jinja"
        others.append(Syntax("dsml", template, f"<｜DSML｜{block}>", f"</｜DSML｜{block}>"))
    return [*others, Syntax("qwen3", nano, "<TOOLCALL>", "</TOOLCALL>")]


@pytest.mark.full
def test_in_other_published_templates(drivers, llama_cpp_source):
    for syntax in other_templates(llama_cpp_source / "models/templates"):
        print(syntax.template)
        check_seeds(drivers(syntax.family), syntax, range(200))


UNESCAPED = {"lfm2_2_5": "'", "lfm2_2_5_v2": "'", "lfm2_2_5_vl_v2": '"'}


@pytest.mark.parametrize(("template", "quote"), UNESCAPED.items())
@pytest.mark.parametrize("seeds", SEEDS, ids=["some", "many"])
def test_a_template_that_escapes_nothing_is_given_escaped_strings(drivers, template, quote, seeds):
    syntax = replace(SYNTAXES["pythonic"], template=template, unescaped_quote=quote)
    driver = drivers(syntax.family)
    check_seeds(driver, syntax, seeds)
    for arguments in [{"path": "C:\\new"}, *(random_arguments(seed)[1] for seed in seeds)]:
        call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
        messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": [call]}]
        assert syntax.write(arguments) in driver.prompt(syntax.source, messages)


@pytest.mark.parametrize("template", UNESCAPED)
def test_where_python_strings_are_written_without_escapes(drivers, template):
    """Texts with a backslash are left out, since it is read as an escape where it can be one."""
    syntax = replace(SYNTAXES["pythonic"], template=template)
    check_seeds(drivers(syntax.family), syntax, range(100), skips=lambda text: "\\" in text)


@pytest.mark.parametrize("template", UNESCAPED)
@pytest.mark.parametrize(
    "text", ["it's", 'a "b", c', "two\nlines", "a\\n\nb", "C:\\Users\\new", "\\d+\\"]
)
def test_a_string_that_is_no_python_is_read_as_it_stands(drivers, template, text):
    syntax = replace(SYNTAXES["pythonic"], template=template)
    driver = drivers(syntax.family)
    tools = [{"function": {"name": "f", "parameters": object_of(["a"], a="string")}}]
    tokens = driver.tokenizer.encode(syntax.write({"a": text}) + syntax.end_token).ids
    assert driver.read(syntax.source, tokens, tools).calls == [("f", {"a": text})]


def read_back(drivers, name, schema, *calls, belief="certain"):
    """The arguments of each call, as they are read from what the template writes for them."""
    syntax = SYNTAXES[name]
    driver = drivers(syntax.family)
    text = ("\n" if "xml" in name else "").join(map(syntax.write, calls))
    tools = [{"function": {"name": "f", "parameters": schema, "strict": True}}]
    tokens = driver.tokenizer.encode(text + syntax.end_token).ids
    reply = driver.read(syntax.source, tokens, tools, belief=belief)
    assert (reply.banned_at, reply.is_cut_short, reply.text) == (None, False, ""), text
    return [arguments for _, arguments in reply.calls]


def object_of(required=(), **kinds):
    properties = {key: {"type": kind} for key, kind in kinds.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize("name", ["xml", "gemma", "glm", "minimax", "dsml", "pythonic"])
@pytest.mark.parametrize("is_required", [False, True])
@pytest.mark.parametrize(("kind", "value"), [("string", "x"), ("integer", 1)])
def test_many_values_that_could_take_in_the_next(drivers, name, is_required, kind, value):
    arguments = {f"k{n}": value for n in range(24)}
    schema = object_of(arguments if is_required else (), **dict.fromkeys(arguments, kind))
    assert read_back(drivers, name, schema, arguments, arguments) == [arguments] * 2


@pytest.mark.parametrize("name", ["hermes", "xml", "gemma"])
def test_many_required_properties_come_in_any_order(drivers, name):
    keys = [f"k{n}" for n in range(70)]
    arguments = dict.fromkeys(reversed(keys), True)
    schema = object_of(keys, **dict.fromkeys(keys, "boolean"))
    assert read_back(drivers, name, schema, arguments) == [arguments]


@pytest.mark.parametrize("name", SYNTAXES)
def test_a_pattern_takes_any_character(drivers, name):
    schema = {"properties": {"a": {"items": {"type": "string", "pattern": "^[^!\u200c]*$"}}}}
    arguments = {"a": ["\xad\u200b\u200d\uffff\U000e0001\U0010ffff"]}
    assert read_back(drivers, name, schema, arguments) == [arguments]


@pytest.mark.parametrize("name", SYNTAXES)
def test_an_integer_may_have_an_exponent(drivers, name):
    pairs = [
        ({"type": "integer"}, 1e16),
        ({"type": "integer", "maximum": -5}, -1.2345678901234568e25),
        ({"type": "number", "multipleOf": 0.01}, 1.5e300),
        ({"type": "integer", "multipleOf": 1000}, 1.5e16),
        ({"type": "integer", "multipleOf": 7}, 7 * 10**30 + 14),
        ({"type": "number", "multipleOf": 0.5}, 1e15 + 0.5),
        ({"type": "integer", "maximum": 2**64 - 1}, 2**64 - 1),
        ({"const": 10**16}, 1e16),
        ({"const": 1e16}, 10**16),
        ({"enum": [10**30 + 1]}, 10**30 + 1),
    ]
    for schema, value in pairs:
        [reading] = read_back(drivers, name, {"properties": {"a": schema}}, {"a": value})
        assert repr(reading) == repr({"a": value})


TAGGED = ["glm", "minimax", "dsml"]


@pytest.mark.parametrize("name", TAGGED)
def test_a_file_between_tags_may_hold_whole_calls(drivers, name):
    example = SYNTAXES[name].write({"a": "x", "b": "y"})
    schema = object_of(["a"], a="string", b="string")
    for file in (example, f"{example}\nOr:\n{example}\nEnd."):
        calls = [{"a": file}, {"a": file, "b": "z"}, {"a": "plain"}]
        assert read_back(drivers, name, schema, *calls) == calls


@pytest.mark.parametrize("name", [*TAGGED, "muse", "pythonic"])
def test_a_last_string_streams(drivers, name):
    syntax = SYNTAXES[name]
    driver = drivers(syntax.family)
    tools = [{"function": {"name": "f", "parameters": object_of(["a"], a="string")}}]
    tokens = driver.tokenizer.encode(syntax.write({"a": "word " * 30})).ids
    assert len({token for _, _, token in driver.read(syntax.source, tokens, tools).parts}) >= 30


END = "\n</parameter>\n</function>\n</tool_call>"
SECOND = f"x{END}\n<tool_call>\n<function=f>\n"


@pytest.mark.parametrize(
    "arguments", [{"a": "x</parameter>\n<parameter=b>\ny"}, {"c>d\ne": "x", "n": 1}, {"n>\nb": 1}]
)
def test_an_xml_text_with_one_reading_is_read_that_way(drivers, arguments):
    schema = object_of(a="string", b="string", n="integer")
    assert read_back(drivers, "xml", schema, arguments) == [arguments]


@pytest.mark.parametrize(
    "file",
    [
        "<plugin>\n  <parameter>\n    <name>a</name>\n  </parameter>\n</plugin>\n",
        '<parameters>\n  <parameter key="a">1</parameter>\n</parameters>\n',
        '<suite>\n<parameter name="a">1</parameter>\n<test/>\n</suite>',
    ],
)
def test_a_model_need_not_be_sure_to_write_an_xml_file(drivers, file):
    schema = object_of(["path", "content"], path="string", content="string")
    arguments = {"path": "a.xml", "content": file}
    assert read_back(drivers, "xml", schema, arguments, belief="unsure") == [arguments]


@pytest.mark.parametrize("name", ["glm", "minimax", "dsml"])
@pytest.mark.parametrize(
    "text",
    [
        "Close it with </{0}> here.",
        '<service>\n  <{0} name="port">80</{0}>\n</service>',
        '<suite>\n<{0} name="a">1</{0}>\n<test/>\n</suite>',
    ],
)
def test_nor_to_write_the_tag_that_closes_a_value(drivers, name, text):
    element = re.search(r"x</([^>]*)>", SYNTAXES[name].write({"a": "x"}))[1]
    schema = object_of(["content", "path"], content="string", path="string")
    arguments = {"content": text.format(element), "path": "a.xml"}
    assert read_back(drivers, name, schema, arguments, belief="unsure") == [arguments]


@pytest.mark.parametrize("name", ["glm", "minimax", "dsml"])
@pytest.mark.parametrize("arguments", [{"a": "x"}, {"a": "x", "b": "y", "c": "z"}])
def test_an_unsure_model_is_still_steered_to_valid_parameters(drivers, name, arguments):
    syntax = SYNTAXES[name]
    driver = drivers(syntax.family)
    schema = object_of(["a", "b"], a="string", b="string") | {"additionalProperties": False}
    tools = [{"function": {"name": "f", "parameters": schema}}]
    tokens = driver.tokenizer.encode(syntax.write(arguments) + syntax.end_token).ids
    assert driver.read(syntax.source, tokens, tools, belief="unsure").banned_at < len(tokens) - 1


@pytest.mark.parametrize("belief", ["unsure", "certain"])
def test_an_xml_string_keeps_the_parameters_of_its_examples(drivers, belief):
    schema = object_of(["a"], a="string", b="string")
    example = SYNTAXES["xml"].write({"a": "x", "b": "y"})
    arguments = {"a": f"{example}\n{example}", "b": "z"}
    assert read_back(drivers, "xml", schema, arguments, belief=belief) == [arguments]


@pytest.mark.parametrize(
    "rest",
    [
        "\n<tool_call>\n<function=other>\n<parameter=a>\ny",
        "\n<tool_call>\n<function=f>\n<parameter=n>\nmany",
        "\n<tool_call>\n<function=f>\nand so on",
        "\n<tool_call>",
        "\n<tool_response>\nok",
        "\n<think>\nHm.\n</think>\nSo",
        ' "<tool_call>\n<function=f>',
    ],
)
def test_an_xml_string_may_close_its_call_and_go_on(drivers, rest):
    schema = object_of(a="string", n="integer") | {"additionalProperties": False}
    calls = [{"a": f"x{END}{rest}"}, {"n": 1}]
    assert read_back(drivers, "xml", schema, calls[0]) == calls[:1]
    assert read_back(drivers, "xml", schema, *calls) == calls


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n<function=f>\n<parameter=a>\n{SECOND}<parameter=n>\nmany{END}",
        f"<tool_call>\n<function=f>\n<parameter=a>\nx{END}\n<tool_call>\n<function=g>\n</function>",
        f"<tool_call>\n<function=f>\n<parameter=n>\nmany\n</parameter>\n<parameter=a>\nx{END}",
    ],
)
def test_only_a_certain_model_may_write_what_looks_like_a_wrong_call(drivers, text):
    syntax = SYNTAXES["xml"]
    driver = drivers(syntax.family)
    schema = object_of(a="string", n="integer")
    tools = [{"function": {"name": "f", "parameters": schema}}]
    tokens = driver.tokenizer.encode(text).ids
    assert driver.read(syntax.source, tokens, tools, belief="sure").banned_at is not None
    assert driver.read(syntax.source, tokens, tools, belief="certain").banned_at is None


def test_a_sure_model_is_stopped_before_a_call_that_is_not_allowed(drivers):
    syntax = SYNTAXES["xml"]
    driver = drivers(syntax.family)
    tools = [{"function": {"name": "f", "parameters": object_of(a="string")}}]
    first = driver.tokenizer.encode(syntax.write({"a": "x"}) + "\n").ids
    tokens = first + driver.tokenizer.encode(syntax.write({"a": "y"})).ids
    reply = driver.read(syntax.source, tokens, tools, tool_name="f", belief="sure")
    assert reply.banned_at == len(first)


@pytest.mark.parametrize("key", ["a", "b"])
def test_a_later_xml_call_may_name_the_closing_tag(drivers, key):
    schema = object_of(["a", "b"], a="string", b="string")
    plain = {"a": "x", "b": "y"}
    calls = [plain, plain | {key: "<para>Call <function>main</function>.</para>"}]
    assert read_back(drivers, "xml", schema, *calls, belief="unsure") == calls


def test_tags_that_two_xml_calls_mention_make_no_example(drivers):
    calls = [{"a": "'<function='"}, {"a": "'</function>'", "b": "y"}]
    schema = object_of(a="string", b="string")
    assert read_back(drivers, "xml", schema, *calls, belief="unsure") == calls


@pytest.mark.parametrize(
    "before", [END, "\n</parameter>\n</function>", "<parameter>x</parameter></function>"]
)
def test_an_example_after_closing_tags_is_no_call(drivers, before):
    example = SYNTAXES["xml"].write({"a": "x"})
    arguments = {"a": f"It ends so:{before}\nExample:\n{example}"}
    assert read_back(drivers, "xml", object_of(["a"], a="string"), arguments) == [arguments]


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 600), marks=pytest.mark.full)], ids=["some", "many"]
)
def test_several_xml_calls_whose_files_hold_the_syntax(drivers, seeds):
    write = SYNTAXES["xml"].write
    files = [
        *("print(1)\n", "<para>Call <function>main</function>.</para>", "OPEN = '<function='"),
        "It starts with `<function=name>`, and ends with `</function>`.",
        '<function name="f">\n  <parameter name="a">\n  </parameter>\n</function>\n',
        *(write({}), write({"a": "x"}), write({"a": "x"}).replace("\n", "\n    ")),
        f"```\n{write({'a': 'x', 'b': 'y'})}\n```\nOr:\n{write({})}\nEnd.",
    ]
    schema = object_of(["a"], a="string", b="string")
    for seed in seeds:
        rng = random.Random(seed)
        keys = [rng.choice(["a", "ab", "ba"]) for _ in range(rng.randint(2, 4))]
        calls = [{key: rng.choice(files) for key in given} for given in keys]
        assert read_back(drivers, "xml", schema, *calls) == calls, seed


def test_no_xml_key_takes_in_the_end_of_its_call(drivers):
    calls = [{"n": 1}, {"a": "</function>", "b": "y"}]
    schema = object_of(a="string", b="string", n="integer")
    assert read_back(drivers, "xml", schema, *calls) == calls


def test_each_xml_call_streams_its_last_string(drivers):
    syntax = SYNTAXES["xml"]
    driver = drivers(syntax.family)
    tools = [{"function": {"name": "f", "parameters": object_of(["a"], a="string")}}]
    text = "\n".join([syntax.write({"a": "word " * 30})] * 3)
    parts = driver.read(syntax.source, driver.tokenizer.encode(text).ids, tools).parts
    assert len({token for _, _, token in parts}) >= 90


def test_an_xml_text_that_is_also_two_calls_is_those(drivers):
    calls = [{"a": "x"}, {"n": 1}]
    one = {"a": f"{SECOND}<parameter=n>\n1"}
    assert SYNTAXES["xml"].write(one) == "\n".join(map(SYNTAXES["xml"].write, calls))
    assert read_back(drivers, "xml", object_of(a="string", n="integer"), one) == calls


@pytest.mark.parametrize(
    ("declared", "arguments"),
    [
        ("a", {"},a": 1}),
        ("a", {"b:{": 1, "a": 2}),
        ("a", {"a:]": 1}),
        ("a", {"b": {"},a": 1}}),
        ("a:[", {"a:[": 1, "a:]": "x"}),
        ("a", {" a": 1, "a": 2}),
        ("a", {" a": "x"}),
        ("dc:title", {"dc:creator": "x", "dc:title": 1}),
    ],
)
def test_gemmas_undeclared_keys_may_resemble_declared_ones(drivers, declared, arguments):
    schema = object_of(**{declared: "integer"})
    assert read_back(drivers, "gemma", schema, arguments) == [arguments]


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
