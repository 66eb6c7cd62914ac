"""The interactive chat, on a pseudo-terminal."""

import subprocess
from contextlib import ExitStack

import pytest
from support.terminal import CTRL_C, CTRL_D, Terminal

PROMPT = r"(?:^|\n+)> $"


@pytest.fixture
def flags(letters_only):
    return [*letters_only, "--temperature", 0, "--quiet"]


@pytest.fixture
def start(program, chat_model, flags):
    with ExitStack() as stack:

        def run(*arguments, **options):
            command = [program, "run", chat_model, *flags, *arguments]
            terminal = stack.enter_context(Terminal(command, **options))
            terminal.read_until(PROMPT)
            return terminal

        yield run


@pytest.fixture
def reply_after(tenon, chat_model, flags):
    """The reply that follows some turns, with the template written out by hand."""

    def run(*turns):
        roles = ["user", "assistant"] * len(turns)
        text = "".join(f"{role}: {turn}<end>" for role, turn in zip(roles, turns, strict=False))
        command = ["run", chat_model, f"{text}assistant: ", "--raw", "--max-tokens", 12, *flags]
        return tenon(*command).stdout.strip()

    return run


def ask(terminal, message):
    terminal.type(message + "\n")
    return terminal.read_until(PROMPT)


def test_each_reply_sees_the_history_until_it_is_cleared(start, reply_after):
    terminal = start("--max-tokens", 12)
    first = ask(terminal, "one")
    second = ask(terminal, "two")
    assert first == reply_after("one")
    assert second == reply_after("one", first, "two") != reply_after("two")
    assert ask(terminal, "") == ask(terminal, "/clear") == ""
    assert ask(terminal, "two") == reply_after("two")


def test_a_line_that_the_terminal_cut_is_not_sent(start, reply_after):
    terminal = start("--max-tokens", 12)
    assert "was not sent" in ask(terminal, "x" * 5000)
    assert ask(terminal, "one") == reply_after("one")


def test_a_backslash_continues_a_message(start, reply_after):
    terminal = start("--max-tokens", 12)
    terminal.type("one\\\n")
    terminal.read_until(r"\. $")
    assert ask(terminal, "two") == reply_after("one\ntwo")


@pytest.mark.parametrize("keys", [CTRL_D, "/exit\n"])
def test_leaving_is_a_success(start, keys):
    terminal = start()
    terminal.type(keys)
    assert terminal.finish()[0] == 0


def test_ctrl_c_stops_the_reply_and_the_chat_goes_on(start, reply_after):
    terminal = start("--context", 1_000_000)

    def ask_and_stop(message):
        terminal.type(message + "\n")
        terminal.read_until("^(?=[a-z]{12})")
        terminal.type(CTRL_C)
        return terminal.read_until(PROMPT)

    first = ask_and_stop("one")
    assert ask_and_stop("two")[:12] == reply_after("one", first, "two")
    terminal.type(CTRL_C)
    assert "Ctrl-D" in terminal.read_until(PROMPT)
    terminal.type(CTRL_D)
    assert terminal.finish()[0] == 0


def test_a_message_that_overflows_the_context_loses_nothing(start, reply_after):
    terminal = start("--max-tokens", 12, "--context", 100)
    first = ask(terminal, "one")
    refusal = ask(terminal, "x" * 100)
    assert "153 tokens, but the context holds 100" in refusal
    assert "/clear" in refusal
    assert ask(terminal, "two") == reply_after("one", first, "two")


def test_only_replies_go_to_the_standard_output(start, reply_after):
    terminal = start("--max-tokens", 12, stdout=subprocess.PIPE)
    ask(terminal, "one")
    terminal.type(CTRL_D)
    assert terminal.process.communicate()[0].decode() == reply_after("one") + "\n"
