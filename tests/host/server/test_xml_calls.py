"""XML tool calls, whose raw strings may hold what looks like the syntax itself."""

import pytest
from support.hearing import ONE_CALL, SAVE, TEXT, hear, tool, written, xml
from support.protocol import chat


def test_a_second_xml_call_of_a_barred_tool_stays_out_of_the_first(actors):
    actor = actors("qwen3_coder")
    said = written(actor, [*SAVE, ("wipe", {"pattern": "*.py"})])
    choice = {"type": "function", "function": {"name": "save"}}
    assert hear(actor, said, tool_choice=choice)[2] == SAVE
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [choice]}}
    assert hear(actor, said, tool_choice=allowed)[2] == SAVE
    barred = xml(text="b").replace("save", "wipe")
    for between in ("\n", "\nThen:\n"):
        said = between.join([xml(text="hi"), barred, xml(text="hi")])
        assert hear(actor, said, tool_choice=allowed)[2] == SAVE * 2


@pytest.mark.parametrize(("name", "fields"), [("save", ONE_CALL), ("glob", {})])
def test_an_xml_call_in_open_reasoning_takes_in_no_later_one(actors, name, fields):
    said = f"Hm.\n{xml(text='hi')}\n{xml(text='b').replace('save', name)}"
    assert hear(actors("qwen3_5"), said, **fields)[1:] == ("", SAVE, "tool_calls")


@pytest.mark.parametrize(
    ("rest", "text"),
    [
        ("\n<tool_response>\nok\n</tool_response>\n{}", ""),
        ("\n<tool_response>\nok\n</tool_response>\n{}\nDone.", ""),
        ('\nWrite "{}" to save.', '\nWrite "{}" to save.'),
        ("\nIt ends with `</parameter></function>`.", "\nIt ends with `</parameter></function>`."),
    ],
)
def test_an_xml_call_takes_in_none_that_is_invented_or_quoted_after_it(actors, rest, text):
    later = xml(text="b")
    reply = hear(actors("qwen3_coder"), xml(text="hi") + rest.format(later))
    assert reply == ("", text.format(later), SAVE, "tool_calls")


def test_an_empty_xml_value_with_one_line_end_takes_in_no_later_one(actors):
    tools = [tool("save", {"new": TEXT, "all": {"type": "boolean"}}, required=["new"])]
    said = xml(new="", all="true").replace(">\n\n<", ">\n<")
    assert hear(actors("qwen3_coder"), said, tools)[2] == [("save", {"new": "", "all": True})]


@pytest.mark.parametrize("between", ["\n", "\nOr:\n", "\n<tool_response>\nok\n</tool_response>\n"])
@pytest.mark.parametrize("name", ["save", "store"])
def test_an_xml_string_may_hold_examples_of_calls(actors, between, name):
    example = xml(text="a").replace("save", name)
    text = f"Call it so:\n{example}{between}{example}\nThat is all."
    said = "\n".join([xml(text=text), xml(text="hi")] * 2)
    calls = [("save", {"text": text}), *SAVE] * 2
    assert hear(actors("qwen3_coder"), said)[1:] == ("", calls, "tool_calls")


@pytest.mark.parametrize("name", ["save", "{name}"])
@pytest.mark.parametrize("line_end", ["\n    ", ""])
def test_examples_in_an_xml_string_may_have_any_layout(actors, name, line_end):
    first, second = xml(text="a").replace("save", name), xml(text="b")
    text = "\n".join(one.replace("\n", line_end) for one in (first, second)) + "\nEnd."
    assert hear(actors("qwen3_coder"), xml(text=text))[2] == [("save", {"text": text})]


@pytest.mark.parametrize("around", ["Write `{}` to save.", '"{}"', "A call ({})."])
@pytest.mark.parametrize("line_end", ["\n", ""])
def test_a_quoted_xml_call_is_text(actors, around, line_end):
    text = around.format(xml(text="a").replace("\n", line_end))
    assert hear(actors("qwen3_coder"), text) == ("", text, [], "stop")
    assert hear(actors("qwen3_coder"), f"{text}\n{xml(text='hi')}")[1:3] == (text, SAVE)


@pytest.mark.parametrize("between", ["\nAnd now:\n", "\n<tool_response>\nok\n</tool_response>\n"])
def test_the_only_xml_call_takes_in_no_later_one(actors, between):
    said = xml(text="hi") + between + xml(text="b")
    assert hear(actors("qwen3_coder"), said, **ONE_CALL)[1:] == ("", SAVE, "tool_calls")


def test_an_unfinished_example_takes_in_no_later_call(actors):
    text = "<function=save>\n<parameter=text>\na"
    said = f"{xml(text=text)}\n{xml(text='hi')}"
    assert hear(actors("qwen3_coder"), said)[2] == [("save", {"text": text}), *SAVE]


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (TEXT | {"minLength": 1}, "<p>hi</p>"),
        (TEXT | {"pattern": "^<p>.*$"}, "<p>hi</p>"),
        (TEXT, "Close it with </parameter> here."),
        (TEXT, "It ends with\n</parameter>"),
        (TEXT, "A call:\n" + xml(text="inner") + "\nThat is all."),
        (TEXT, "\n indented\n\n"),
        ({"type": ["string", "number"]}, "1.10"),
    ],
)
@pytest.mark.parametrize("fields", [{}, {"parallel_tool_calls": False}])
def test_an_xml_value_is_unchanged(actors, schema, text, fields):
    tools = [tool("save", {"text": schema})]
    reply = hear(actors("qwen3_coder"), xml(text=text), tools, **fields)
    assert reply == ("", "", [("save", {"text": text})], "tool_calls")


def test_xml_takes_its_types_from_the_alternative_that_fits(actors):
    by_id = tool("", {"id": TEXT})["function"]["parameters"] | {"additionalProperties": False}
    by_page = tool("", {"id": {"type": "integer"}, "page": {"type": "integer"}})
    function = {"name": "save", "parameters": {"oneOf": [by_id, by_page["function"]["parameters"]]}}
    tools = [{"type": "function", "function": function | {"strict": True}}]
    assert hear(actors("qwen3_coder"), xml(id=1042), tools)[2] == [("save", {"id": "1042"})]
    assert hear(actors("qwen3_coder"), xml(id=7, page=2), tools)[2] == [
        ("save", {"id": 7, "page": 2})
    ]


def test_xml_without_its_line_ends(actors):
    kinds = {"a": ["string", "null"], "b": "boolean", "c": "string", "d": "string", "e": "string"}
    properties = {key: {"type": kind} for key, kind in kinds.items()}
    properties["e"]["minLength"] = 7
    values = {"a": "None\n", "b": "True\n", "c": "", "d": "None", "e": "# T\n\nhello\n"}
    inside = "".join(f"<parameter={key}>\n{text}</parameter>\n" for key, text in values.items())
    said = f"</think><tool_call>\n<function=f>\n{inside}</function>\n</tool_call>"
    expected = {"a": None, "b": True, "c": "", "d": "None", "e": "# T\n\nhello"}
    assert hear(actors("qwen3_5"), said, [tool("f", properties, required=[])])[2] == [
        ("f", expected)
    ]


def test_xml_without_line_ends_has_no_key_that_takes_in_its_value(actors):
    tools = [tool("save", {"a": TEXT, "b": TEXT}, required=[])]
    for a in ("hi", "one\n<p>\ntwo"):
        said = xml(a=a, b="ho").replace(f"\n{a}\n", a).replace("\nho\n", "ho")
        assert hear(actors("qwen3_coder"), said, tools)[2] == [("save", {"a": a, "b": "ho"})]


def test_xml_calls_with_text_between_them_stay_apart(actors):
    said = f"{xml(text='one')}\nAnd now:\n{xml(text='two')}"
    calls = [("save", {"text": "one"}), ("save", {"text": "two"})]
    assert hear(actors("qwen3_coder"), said)[2] == calls
    for rest in (xml(text="two"), "Saved."):
        reply = hear(actors("qwen3_coder"), f"{xml(text='one')}\n{rest}", parallel_tool_calls=False)
        assert reply == ("", "", calls[:1], "tool_calls")


@pytest.mark.parametrize(
    ("text", "between"),
    [("hi", "\nNext:\n"), ("<function=now>\n</function>", "\n"), ("'<function='", "\n")],
)
def test_an_xml_file_in_a_later_call_makes_no_example_of_that_call(actors, text, between):
    file = '<function name="f">\n  <parameter name="a">\n  </parameter>\n</function>\n'
    calls = hear(actors("qwen3_coder"), xml(text=text) + between + xml(text=file))[2]
    assert calls == [("save", {"text": text}), ("save", {"text": file})]


def test_an_xml_call_that_breaks_its_schema_is_never_reported_as_whole(actors):
    tools = [tool("save", {"text": TEXT, "count": {"type": "integer"}})]
    assert hear(actors("qwen3_coder"), xml(text="hi"), tools)[3] == "length"


def test_the_last_string_of_an_xml_call_streams(actors):
    actor = actors("qwen3_coder")
    actor.will_say(xml(path="a.txt", text="word " * 20))
    request = {"model": "actor", "messages": chat()["messages"], "max_tokens": 200}
    tools = [tool("save", {"path": TEXT, "text": TEXT})]
    chunks = actor.openai.chat.completions.create(**request, tools=tools, stream=True)
    assert sum(bool(chunk.choices[0].delta.tool_calls) for chunk in chunks) > 20


@pytest.mark.parametrize(
    "text", ["</parameter>\n<parameter=count>\nmany", "a\n</parameter>\n<parameter=count>\nb"]
)
def test_xml_tags_are_part_of_a_string_if_no_other_reading_is_valid(actors, text):
    tools = [tool("save", {"text": TEXT, "count": {"type": "integer"}}, required=["text"])]
    assert hear(actors("qwen3_coder"), xml(text=text), tools)[2] == [("save", {"text": text})]
