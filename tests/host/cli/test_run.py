import os
import signal
import subprocess

import pytest

EXACT = ["--temperature", 0, "--kv-type", "f32"]


def greedy_text(folder, ids, count):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    reply = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[
        0, len(ids) :
    ]
    return AutoTokenizer.from_pretrained(folder).decode(reply, skip_special_tokens=True)


def tokenizer_of(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def reply(tenon, chat_model, letters_only):
    def run(*arguments, **options):
        command = ["run", chat_model, *letters_only, "--max-tokens", 24, *arguments]
        return tenon(*command, **options).stdout

    return run


def test_the_real_model_answers_as_in_transformers(tenon, real_model):
    messages = [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    ids = tokenizer_of(real_model).apply_chat_template(messages, add_generation_prompt=True)
    system, prompt = (message["content"] for message in messages)
    result = tenon("run", real_model, prompt, "--system", system, "--max-tokens", 20, *EXACT)
    assert result.stdout == greedy_text(real_model, ids["input_ids"], 20) + "\n"
    assert "Paris" in result.stdout
    assert "cut off" not in result.stderr


def test_raw_continues_the_text_as_in_transformers(program, base_model):
    output = subprocess.check_output(
        [program, "run", base_model, "Once", "--raw", "--max-tokens=12", *map(str, EXACT)]
    )
    expected = greedy_text(base_model, tokenizer_of(base_model).encode("Once"), 12)
    assert output.decode() == expected + "\n"


def test_a_chat_is_its_template_continued(reply):
    rendered = "system: Be brief<end>user: hi<end>assistant: "
    assert reply("hi", "--system", "Be brief", *EXACT) == reply(rendered, "--raw", *EXACT)
    assert reply("hi", "--system", "Be brief", *EXACT) != reply("hi", *EXACT)


@pytest.mark.parametrize("text", ["é hi", "é hi\n", "\ufeffé hi\r\n"])
def test_a_piped_prompt_equals_an_argument(reply, text):
    expected = reply("é hi", *EXACT)
    assert reply(*EXACT, stdin=text) == expected
    assert reply("-", *EXACT, stdin=text) == expected


@pytest.mark.parametrize("prompt", ["run", "plugin", "[a,b]", "--raw", "-1"])
def test_a_prompt_may_look_like_anything(reply, prompt):
    dashes = ["--"] if prompt.startswith("--") else []
    assert reply(*EXACT, *dashes, prompt) == reply(*EXACT, stdin=prompt)


def test_a_piped_text_and_a_prompt_both_reach_the_model(reply):
    both = reply("What is the word?", *EXACT, stdin="The word is tulip.\n")
    assert both == reply("The word is tulip.\n\nWhat is the word?", *EXACT)
    assert both != reply("What is the word?", *EXACT)


def test_an_idle_input_is_announced_and_awaited(program, chat_model, letters_only, reply):
    command = [program, "run", chat_model, "hi", "--max-tokens=24", *letters_only, *map(str, EXACT)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        notice = process.stderr.readline()
        assert "waiting for the standard input" in notice and "</dev/null" in notice
        assert process.communicate("late", timeout=120)[0] == reply("late\n\nhi", *EXACT)


@pytest.mark.parametrize("redirection", ["</dev/null", "0>/dev/null", "<&-"])
def test_a_prompt_needs_no_readable_input(program, chat_model, letters_only, reply, redirection):
    command = [program, "run", chat_model, "hi", "--max-tokens=24", *letters_only, *map(str, EXACT)]
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *command]
    assert subprocess.check_output(shell, text=True, timeout=120) == reply("hi", *EXACT)


def test_a_schema_on_the_input_is_no_part_of_the_prompt(tenon, chat_model):
    result = tenon("run", chat_model, "hi", "--json-schema", "-", stdin='{"const": 7}')
    assert result.stdout.strip() == "7"


def test_an_empty_pipe_is_bad_usage(tenon, chat_model):
    assert "no prompt" in tenon("run", chat_model, expect=2).stderr


def test_the_seed_is_random_unless_given(reply):
    hot = ["hi", "--temperature", 5]
    assert reply(*hot) != reply(*hot)
    assert reply(*hot, "--seed", 2**64 - 1) == reply(*hot, "--seed", 2**64 - 1)
    assert reply(*hot, "--seed", 1) != reply(*hot, "--seed", 2)


@pytest.mark.parametrize("flag", ["--top-k=1", "--top-p=0", "--min-p=1"])
def test_each_filter_can_leave_only_the_best_token(reply, flag):
    assert reply("hi", "--temperature", 5, flag) == reply("hi", "--temperature", 0)


def test_each_penalty_has_an_effect_of_its_own(reply):
    flags = [
        "--seed=1",
        "--repetition-penalty=9",
        "--frequency-penalty=-1",
        "--presence-penalty=-1",
    ]
    assert len({reply("hi", *EXACT, flag) for flag in flags}) == len(flags)


def test_a_bias_can_force_a_token(reply):
    assert reply("hi", "--logit-bias", f"{ord('q') - ord('!')}=+100") == "q" * 24 + "\n"


def test_the_reply_ends_before_the_first_stop_string(reply):
    whole = reply("hi", *EXACT)
    stop = whole[9:13]
    assert reply("hi", *EXACT, "--stop", "[a,b]", "--stop", stop) == whole.split(stop)[0] + "\n"


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        (["--max-tokens", 5], "cut off by --max-tokens 5"),
        (["--context", 8], "context of 8 tokens is full"),
        (["--context", 8, "--max-tokens", 99], "context of 8 tokens is full"),
    ],
)
def test_a_reply_that_is_cut_off_says_so(tenon, base_model, letters_only, flags, note):
    result = tenon("run", base_model, "hi", "--raw", *letters_only, *flags)
    assert len(result.stdout) == 5 + 1
    assert note in result.stderr


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--temperature", -1], "temperature"),
        (["--top-p", 1.5], "top_p"),
        (["--logit-bias", "259=1"], "259"),
        (["--context", 4], "the context holds 4"),
    ],
)
def test_a_request_out_of_range_is_bad_usage(tenon, chat_model, flags, named):
    result = tenon("run", chat_model, "hi", *flags, expect=2)
    assert named in result.stderr
    assert result.stdout == ""


def test_a_model_without_a_template_points_to_raw(tenon, base_model):
    errors = tenon("run", base_model, "hi", expect=1).stderr
    assert "no chat template" in errors
    assert "--raw" in errors


def test_a_model_without_a_tokenizer_says_so(tenon, bare_model):
    assert "tokenizer" in tenon("run", bare_model, "hi", "--raw", expect=1).stderr


def test_ctrl_c_stops_a_reply(program, chat_model, letters_only):
    command = [program, "run", chat_model, "hi", "-q", "--context=1000000", *letters_only]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        os.read(process.stdout.fileno(), 1)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, output[-1:], errors) == (-signal.SIGINT, b"\n", b"")
