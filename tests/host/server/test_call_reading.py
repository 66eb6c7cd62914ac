"""Replies as real models write them: what counts as a call, as reasoning and as text."""

import json
import textwrap

import pytest
from support.arguments import random_arguments
from support.families import FAMILIES
from support.hearing import ONE_CALL, REASONERS, SAVE, TAGGED, TEXT, TOOLS, hear, tool, written, xml
from support.protocol import CHAT, chat
from support.written_calls import SYNTAXES


@pytest.mark.parametrize(
    "name", ["hermes", "xml_with_python_keywords", "llama", "gemma", "harmony", "muse", "pythonic"]
)
def test_what_a_template_writes_comes_back_whole_and_streamed(actors, name):
    syntax = SYNTAXES[name]
    for seed in range(1000, 1008):
        schema, arguments = random_arguments(seed)
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
        *rest, [(_, reading)], finish = hear(actors(syntax.family), syntax.write(arguments), tools)
        assert (*rest, finish) == ("", "", "tool_calls"), seed
        syntax.check_reading(schema, arguments, reading)


@pytest.mark.parametrize("family", REASONERS)
def test_a_call_that_is_drafted_in_thinking_is_made_once(actors, family):
    actor = actors(family)
    call = written(actor, SAVE)
    thought = f"I will write\n{call}\nand see."
    said = actor.family.reasoning.format(thought)
    assert hear(actor, said + call) == (thought, "", SAVE, "tool_calls")
    assert hear(actor, said + "No need.") == (thought, "No need.", [], "stop")


@pytest.mark.parametrize("family", REASONERS)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_counts_from_thinking_that_never_closes(actors, family, choice):
    actor = actors(family)
    calls = [*SAVE, ("wipe", {}), ("save", {"text": "ho"})]
    said = actor.family.reasoning.split("{}")[0] + "Let me see.\n" + written(actor, calls)
    assert hear(actor, said, tool_choice=choice) == ("Let me see.", "", calls, "tool_calls")


def test_but_not_from_thinking_that_is_cut_off(actors):
    actor = actors("qwen3")
    thought = written(actor, SAVE) + "\nor rather"
    actor.will_say(f"<think>{thought} not")
    count = len(actor.tokenizer.encode(f"<think>{thought}").ids)
    reply = actor.server.post(CHAT, chat(tools=TOOLS, max_tokens=count)).json()
    assert reply["choices"][0]["message"].get("tool_calls") is None
    assert reply["choices"][0]["message"]["reasoning_content"] == thought
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == count


@pytest.mark.parametrize("family", TAGGED)
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_naming_a_tag_never_forces_a_call(actors, family, choice):
    actor = actors(family)
    example = written(actor, [("NAME", {"a": 1})])
    tag = example[: example.index(">" if example[0] == "<" else "]") + 1]
    for text in (f"No {tag} is needed.", f"It is `{tag}`", f"Write {example} for that."):
        thought = text if actor.family.reasoning else ""
        said = (actor.family.reasoning or "").format(text) + text
        assert hear(actor, said, tool_choice=choice) == (thought, text, [], "stop")


@pytest.mark.parametrize("family", REASONERS)
def test_thinking_may_name_its_own_tags(actors, family):
    actor = actors(family)
    close = actor.family.reasoning.split("{}")[1].strip()
    text = f"I end with {close} and `{close}`, as ever."
    assert hear(actor, actor.family.reasoning.format(text) + text) == (text, text, [], "stop")


@pytest.mark.parametrize("family", TAGGED)
def test_a_quoted_call_is_text_and_a_tag_may_begin_a_line(actors, family):
    actor = actors(family)
    example = written(actor, [("wipe", {})])
    tag = example[: example.index(">" if example[0] == "<" else "]") + 1]
    texts = [f"{tag} opens a call.", f"Like so:\n{tag}"]
    texts += [f"Write `{example}` for that.", f"Write:\n`{example}`", f"So: ```{example}```"]
    for text in texts:
        said = (actor.family.reasoning or "").format("Hm.") + text
        assert hear(actor, said)[1:] == (text, [], "stop")


@pytest.mark.parametrize("family", TAGGED)
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_an_example_in_a_block_of_code_is_text(actors, family, choice):
    actor = actors(family)
    unknown, offered = written(actor, [("NAME", {})]), written(actor, SAVE)
    fence = "````" if "```" in offered else "```"
    for text in (
        f"Format:\n{fence}\n{unknown}\n{fence}\nThat is all.",
        f"{fence}xml\n<!-- Two examples. -->\n{offered}\n{offered}\n{fence}",
        f"So:\n````md\n```\nhi\n```\n{offered}\n````",
        f"{fence}md\n```xml\n{offered}\n```\n{fence}",
        f"{fence}md\n```sh\nls\n```\n{offered}\n{fence}",
        f"1. {fence} xml\n{offered}\n   {fence}\nBye",
        f"{fence} \ns = t.split('```')\n{offered}\n{fence}\nBye",
        f"So:\n~~~xml\n{offered}\n~~~",
        f"So:\n\n{textwrap.indent(offered, '    ')}\n\nBye",
    ):
        said = (actor.family.reasoning or "").format("Hm.") + text
        assert hear(actor, said, tool_choice=choice)[1:] == (text, [], "stop")


@pytest.mark.parametrize("family", TAGGED)
def test_a_call_follows_a_block_of_code_or_ends_one_that_is_left_open(actors, family):
    actor = actors(family)
    example = written(actor, [("save", {"text": "example"})])
    for text in (f"As in:\n````\n{example}\n````", "```python\nx = 1", "A fence is ``` or `~~~`."):
        said = (actor.family.reasoning or "").format("Hm.") + f"{text}\n{written(actor, SAVE)}"
        assert hear(actor, said)[1:] == (text, SAVE, "tool_calls")


@pytest.mark.parametrize("family", ["qwen3", "qwen3_coder", "glm", "gemma4"])
def test_backticks_that_leave_no_block_open_hide_no_call(actors, family):
    actor = actors(family)
    calls = [("save", {"text": "# T\n\n```sh\nmake\n```\n\nDone.\n"}), ("wipe", {})]
    for text in (
        "```python\ns = text.split('```')[0]\n```\nSaving.",
        "I will wrap it in a ```python block.",
        "It lacks a closing ```\nI will fix that.",
        "```ls``` lists them.",
        "``` python\nx = 1\n```",
        "```markdown\n# T\n```bash\nls\n```\nmore\n```\nSaving.",
    ):
        said = (actor.family.reasoning or "").format("Hm.") + f"{text}\n{written(actor, calls)}"
        assert hear(actor, said)[1:] == (text, calls, "tool_calls")


def test_in_the_generic_format_a_reply_of_only_a_fenced_call_is_that_call(actors):
    actor = actors("no_tools")
    assert hear(actor, f"```xml\n{written(actor, SAVE)}\n```") == ("", "", SAVE, "tool_calls")


@pytest.mark.parametrize("family", ["qwen3", "gemma4"])
@pytest.mark.parametrize(
    "text",
    [
        'I will save "hi"',
        "I will save `hi`",
        "I will save \"say 'hi'\"",
        "I will save ``hi``",
        'I will save ""',
        "I will save:\n```\nhi\n```",
        "1. Save:\n   ```\n   hi\n   ```",
    ],
)
def test_a_call_straight_after_a_closing_quote_is_a_call(actors, family, text):
    actor = actors(family)
    assert hear(actor, text + written(actor, SAVE))[1:] == (text, SAVE, "tool_calls")


def test_half_a_call_in_a_sentence_is_text_and_a_whole_one_is_a_call(actors):
    text = 'Write <tool_call>{"name": "wipe", ...} to call it.'
    assert hear(actors("qwen3"), text) == ("", text, [], "stop")
    said = "Saving. " + written(actors("qwen3"), SAVE)
    assert hear(actors("qwen3"), said) == ("", "Saving.", SAVE, "tool_calls")


@pytest.mark.parametrize("family", TAGGED)
def test_a_call_of_an_unknown_tool_is_steered_to_an_offered_one(actors, family):
    actor = actors(family)
    # Only a name shows that these tags open a call, so it has to begin as a known one does.
    actor.will_reply(calls=[("wipe_all" if family in ("mistral_named", "glm") else "store", {})])
    request = chat(tools=TOOLS[1:], max_tokens=300, temperature=0, parallel_tool_calls=False)
    message = actor.server.post(CHAT, request).json()["choices"][0]["message"]
    assert (message["content"], message["tool_calls"][0]["function"]["name"]) == (None, "wipe")


ONLY_SAVE = {"type": "function", "function": {"name": "save"}}
ALLOWS_SAVE = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [ONLY_SAVE]}}


@pytest.mark.parametrize("family", ["glm", "minimax", "dsml", "muse", "lfm2"])
@pytest.mark.parametrize(
    "fields", [ONE_CALL, {"tool_choice": ONLY_SAVE}, {"tool_choice": ALLOWS_SAVE}]
)
def test_a_call_too_many_stays_out_of_the_last_string(actors, family, fields):
    actor = actors(family)
    thought = actor.family.reasoning.format("Hm.")
    said = thought + actor.family.calls([*SAVE, ("wipe", {"text": "all"})])
    _, _, calls, finish = hear(actor, said, **fields)
    assert (calls[0], finish) == (SAVE[0], "tool_calls")
    assert all(name == "save" for name, _ in calls)


@pytest.mark.parametrize("tools", [TOOLS, None])
def test_with_no_generation_prompt_the_models_own_header_is_no_text(actors, tools):
    said = "<|im_start|>assistant\n<think>\nHm.\n</think>\n\nFour."
    reply = hear(actors("qwen3_5"), said, tools, add_generation_prompt=False)
    assert reply == ("Hm.", "Four.", [], "stop")


def test_the_generic_prompts_sketch_is_not_continued(actors):
    actor = actors("no_tools")
    said = (
        f"Rain falls.\n\nuser\n(a request that a function fits)\nassistant\n{written(actor, SAVE)}"
    )
    assert hear(actor, said) == ("", "Rain falls.", [], "stop")
    assert hear(actor, said, tool_choice="none") == ("", "Rain falls.", [], "stop")
    lengths = []
    for fields in ({}, {"tools": TOOLS}):
        actor.will_say("The answer is ...")
        reply = actor.server.post(CHAT, chat(max_tokens=20, temperature=0, **fields)).json()
        lengths.append(reply["usage"]["completion_tokens"])
    assert lengths[1] > lengths[0]


def test_an_answer_may_begin_with_a_tag_or_look_like_a_call(actors):
    for text in ("<tool_call> opens a call.", "<think> opens my thinking."):
        assert hear(actors("qwen3"), f"<think>Hm.</think>{text}") == ("Hm.", text, [], "stop")
    for family, text in [
        ("llama3", '{"name": "save", "size": 3}'),
        ("qwen3_coder", "<function=wipe> wipes."),
    ]:
        assert hear(actors(family), text) == ("", text, [], "stop")


@pytest.mark.parametrize(
    ("family", "said"),
    [
        ("qwen3_coder", "Saving.\n\n" + xml(text="hi").removeprefix("<tool_call>\n")),
        ("qwen3_coder", "Saving.\n\n" + xml(text="hi").removesuffix("\n</tool_call>")),
        ("qwen3_coder", "Saving.\n" + xml(text="hi").replace("\nhi\n", "hi")),
        (
            "qwen3",
            'Saving.<tool_call>\n\n{"name": "save", "arguments": {"text": "hi"}}</tool_call>',
        ),
        ("qwen3_coder", "Saving.<function=save><parameter=text>\nhi</parameter></function>"),
        ("qwen3", 'Saving.<tool_call>{"arguments": {"text": "hi"}, "name": "save"}</tool_call>'),
        (
            "no_tools",
            'Saving.<tool_call>[{"name": "save", "arguments": {"text": "hi"}}]</tool_call>',
        ),
    ],
)
def test_calls_as_models_misspell_them(actors, family, said):
    assert hear(actors(family), said) == ("", "Saving.", SAVE, "tool_calls")


def test_gemmas_keys_stand_bare(actors):
    actor = actors("gemma4")
    tools = [tool("f", {"m": {"type": "object"}, "first name": {"type": "integer"}})]
    calls = [("f", {"first name": 2, "m": {"Mail Sender": "v", "dc:title": "t", "src/a.py": 1}})]
    assert hear(actor, written(actor, calls), tools)[2] == calls


@pytest.mark.parametrize("tools", [None, TOOLS])
@pytest.mark.parametrize("family", ["gemma4", "qwen3", "mistral_named"])
def test_a_second_block_of_thought_is_reasoning(actors, family, tools):
    block = FAMILIES[family].reasoning.format
    said = block("One.") + block("Two.") + "Yes."
    assert hear(actors(family), said, tools) == ("One.\n\nTwo.", "Yes.", [], "stop")


def test_gemma_may_think_again_in_the_middle_of_its_answer(actors):
    block = FAMILIES["gemma4"].reasoning.format
    said = block("One.") + "Well." + block("Two.") + "Yes."
    assert hear(actors("gemma4"), said) == ("One.\n\nTwo.", "Well.\n\nYes.", [], "stop")


@pytest.mark.parametrize(
    "rest",
    [
        '\n<tool_response>\n{"temperature": 20, "sky": "clear"}\n</tool_response>',
        " It is done, " * 9,
    ],
)
def test_in_the_generic_format_a_call_is_followed_by_another_or_the_end(actors, rest):
    actor = actors("no_tools")
    calls = [*SAVE, ("wipe", {})]
    assert hear(actor, written(actor, calls) + rest) == ("", "", calls, "tool_calls")


@pytest.mark.parametrize("family", ["qwen3", "qwen3_coder"])
def test_an_invented_result_ends_the_reply(actors, family):
    actor = actors(family)
    said = written(actor, SAVE) + "\n<tool_response>\nSaved.\n</tool_response>"
    assert hear(actor, said) == ("", "", SAVE, "tool_calls")


# ---- Prefills


def go_on(actor, text, tools=TOOLS, fields=None, **prefill):
    """As `hear`, for a reply that continues a last message with these keys."""
    messages = [*chat()["messages"], {"role": "assistant", "content": ""} | prefill]
    return hear(actor, text, tools, messages=messages, continue_final_message=True, **fields or {})


def reasoning_tags(actor):
    """What opens the reasoning, and all from its end to the answer."""
    opener, closer = actor.family.reasoning.split("{}")
    return opener or "<think>\n", closer + actor.family.answer.format("")


@pytest.mark.parametrize("tools", [None, TOOLS])
@pytest.mark.parametrize("family", [*REASONERS, "gpt_oss"])
def test_a_prefill_that_stops_in_reasoning_goes_on_as_reasoning(actors, family, tools):
    actor = actors(family)
    opener, closer = reasoning_tags(actor)
    for prefill in ({"reasoning_content": "Two and"}, {"content": f"{opener}Two and"}):
        reply = go_on(actor, f" two.{closer}Four.", tools, **prefill)
        assert reply == (" two.", "Four.", [], "stop")


@pytest.mark.parametrize("family", [*REASONERS, "gpt_oss"])
def test_with_reasoning_off_a_prefills_reasoning_is_closed_at_once(actors, family):
    actor = actors(family)
    said = reasoning_tags(actor)[1].lstrip() + "Four."
    reply = go_on(actor, said, fields={"reasoning_effort": "none"}, reasoning_content="Two and")
    assert reply == ("", "Four.", [], "stop")


@pytest.mark.parametrize("fields", [{}, {"reasoning_effort": "none"}])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_prefill_that_has_left_its_reasoning_goes_on_as_text(actors, family, fields):
    for prefill in ({"content": "It is", "reasoning_content": "Hm."}, {"content": "`<think>` is"}):
        reply = go_on(actors(family), " four.", fields=fields, **prefill)
        assert reply == ("", " four.", [], "stop")


@pytest.mark.parametrize("family", [*TAGGED, "llama3"])
def test_a_call_that_a_prefill_begins_comes_back_whole(actors, family):
    actor = actors(family)
    call = written(actor, SAVE).removeprefix("<|python_tag|>")
    before = "" if family == "llama3" else "Saving.\n"
    for _, end in actor.tokenizer.encode(call).offsets[:-1]:
        # Templates trim a message, so the model writes that white space again.
        start = call[:end].rstrip()
        reply = go_on(actor, call[len(start) :], content=before + start)
        assert reply == ("", "", SAVE, "tool_calls"), start


def test_a_prefill_may_stop_inside_a_tag(actors):
    actor = actors("qwen3")
    call = written(actor, SAVE)
    assert go_on(actor, call[6:], content=call[:6]) == ("", "", SAVE, "tool_calls")
    assert go_on(actor, "box> is no tag.", content=call[:6]) == ("", "box> is no tag.", [], "stop")
    assert go_on(actor, "nk>\n\nFour.", content="<think>Hm.\n</thi") == ("", "Four.", [], "stop")


def test_a_call_that_a_prefill_begins_is_held_to_the_tools(actors):
    actor, start = actors("qwen3"), '<tool_call>\n{"name": "'
    _, text, calls, _ = go_on(actor, 'other", "arguments": {}}\n</tool_call>', content=start)
    assert text == "" and calls[0][0] in ("save", "wipe")
    assert go_on(actor, 'er"}', content=f"{start}oth") == ("", 'er"}', [], "stop")


@pytest.mark.parametrize("family", TAGGED)
@pytest.mark.parametrize("before", ["Saving. ", 'Saving "hi"'])
def test_a_call_that_a_prefill_begins_in_a_sentence_is_held_too(actors, family, before):
    actor = actors(family)
    call = written(actor, [("wipe_all", {})])
    name = call.index("wipe")
    for end in (name, name + 2):
        reply = go_on(actor, call[end:], TOOLS[1:], ONE_CALL, content=before + call[:end])
        assert reply == ("", "", [("wipe", {})], "tool_calls")


@pytest.mark.parametrize(
    ("family", "fields"),
    [("no_tools", {}), ("mistral_listed", {}), ("qwen3", ONE_CALL), ("qwen3_coder", ONE_CALL)],
)
@pytest.mark.parametrize("text", ["It is", "That was the call, and so now it is"])
def test_a_prefills_call_and_the_text_behind_it_are_both_kept(actors, family, fields, text):
    actor = actors(family)
    rest = " saved, which is all that you asked of me."
    reply = go_on(actor, rest, fields=fields, content=f"{written(actor, SAVE)}\n{text}")
    assert reply == ("", rest, SAVE, "tool_calls")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_empty_prefill_is_no_prefill(actors, family):
    actor = actors(family)
    thought = (actor.family.reasoning or "").format("Hm.")
    for said in (thought + actor.family.answer.format("Four."), thought + actor.family.calls(SAVE)):
        assert go_on(actor, said) == hear(actor, said)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_in_the_history_is_no_part_of_a_prefill(actors, family):
    actor = actors(family)
    quoted = "\n" + written(actor, SAVE)
    call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "wipe", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": quoted},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": quoted},
        {"role": "assistant", "content": "It is"},
    ]
    reply = hear(actor, " done.", messages=messages, continue_final_message=True)
    assert reply == ("", " done.", [], "stop")


@pytest.mark.full
def test_a_real_model_invents_no_result(serve):
    server = serve("HuggingFaceTB/SmolLM2-360M-Instruct", env={"TENON_THREADS": "2"})
    tools = [tool("get_weather", {"city": TEXT})]
    for question in ("Weather in Rome?", "What's the weather in Rome?"):
        request = chat(question, tools=tools, max_tokens=200)
        reply = server.post(CHAT, request).json()["choices"][0]
        assert (reply["finish_reason"], reply["message"]["content"]) == ("tool_calls", None)
        [call] = reply["message"]["tool_calls"]
        assert json.loads(call["function"]["arguments"])["city"] == "Rome"
