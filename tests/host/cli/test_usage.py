"""What all commands share: exit statuses, the two streams, settings and progress."""

import os
import re
import signal
import subprocess

import pytest
from support.fake_hub import FakeHub, Fault
from support.terminal import CTRL_C, Terminal

COMMANDS = ["run", "serve", "tokenize", "logits", "bench", "perplexity", "explain", "plugin"]
COMMANDS += [f"plugin {name}" for name in ("list", "check", "install", "remove")]


def test_version(tenon):
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", tenon("--version").stdout)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_a_result(tenon, command):
    result = tenon(*command.split(), "--help")
    assert f"Usage: tenon {command}" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "a command is required"),
        ("plugin", "tenon plugin --help"),
        ("frobnicate", "frobnicate"),
        ("run", "MODEL"),
        ("run m hi --frob", "--frob"),
        ("run m hi there", "there"),
        ("run m hi --max-tokens", "--max-tokens"),
        ("run m hi --max-tokens 0", "--max-tokens"),
        ("run m hi --max-tokens -1", "--max-tokens"),
        ("run m hi --max-tokens 1.5", "--max-tokens"),
        ("run m hi --seed 18446744073709551616", "--seed"),
        ("run m hi --seed 1 --seed 2", "--seed"),
        ("run m hi --temperature nan", "--temperature"),
        ("run m hi --temperature 1x", "--temperature"),
        ("run m hi --logit-bias 5", "ID=BIAS"),
        ("run m hi --logit-bias a=1", "token id"),
        ("run m hi --logit-bias 5=inf", "--logit-bias"),
        ("run m hi --raw --system s", "--raw"),
        ("run m hi --threads many", "--threads"),
        ("run m hi --context -5", "--context"),
        ("run m hi --kv-type f8", "--kv-type"),
        ("-q run m hi -v", "--quiet"),
        ("tokenize m", "--file"),
        ("logits m --out o", "--ids"),
        ("logits m --ids 1,,2 --out o", "--ids"),
        ("logits m --ids 1,-2 --out o", "-2"),
        ("logits m --ids 4294967297 --out o", "4294967297"),
        ("logits m --ids [] --out o", "empty"),
        ("logits m --ids 1 --out o --chunk 0", "--chunk"),
        ("bench m --prompt 0 --generate 0", "nothing to measure"),
        ("bench m --generate 1", "--generate"),
        ("bench m --parallel 0", "--parallel"),
        ("bench m --cache-tokens 9", "--cache-tokens"),
        ("bench m --repeat 0", "--repeat"),
        ("bench m --context 100", "--context"),
        ("perplexity m --file f --window 1", "--window"),
        ("plugin check p --case add --model m", "--model"),
        ("plugin install", "PATH"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(tenon, arguments, named):
    result = tenon(*arguments.split(), expect=2)
    assert named in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("flag", ["--stop", "--backend", "--config"])
def test_an_empty_value_is_not_taken_for_none(tenon, flag):
    assert f"{flag} must not be empty" in tenon("run", "m", "hi", flag, "", expect=2).stderr


def test_a_missing_model_is_a_failure(tenon, tmp_path):
    result = tenon("run", tmp_path / "gone.gguf", "hi", expect=1)
    assert result.stderr.startswith("tenon: error: ")
    assert "gone.gguf" in result.stderr


def test_quiet_and_verbose(tenon, chat_model):
    command = ["run", chat_model, "hi", "--max-tokens", 2, "--seed", 1]
    quiet, normal, verbose = tenon("--quiet", *command), tenon(*command), tenon(*command, "-v")
    assert quiet.stdout == normal.stdout == verbose.stdout
    assert quiet.stderr == ""
    assert "debug" not in normal.stderr
    assert "debug" in verbose.stderr


def test_flags_beat_variables_which_beat_the_file(tenon, bare_model, tmp_path, monkeypatch):
    monkeypatch.delenv("TENON_THREADS")
    config = tmp_path / "settings.toml"
    config.write_text("threads = 3\n")
    command = ["bench", bare_model, "--config", config, "--prompt=2", "--generate=0"]
    assert "threads 3," in tenon(*command).stdout
    assert "threads 4," in tenon(*command, env={"TENON_THREADS": "4"}).stdout
    assert "threads 5," in tenon(*command, "--threads", 5, env={"TENON_THREADS": "4"}).stdout


@pytest.fixture(params=["help", "reply"])
def printing(request, program, chat_model, letters_only):
    reply = ["run", chat_model, "hi", "--quiet", *letters_only]
    return [program, *(["--help"] if request.param == "help" else reply)]


def test_a_failed_write_is_a_failure(printing):
    with open("/dev/full", "w") as full:
        result = subprocess.run(printing, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_a_closed_output_is_a_failure(printing):
    result = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *printing], capture_output=True)
    assert result.returncode == 1
    assert b"standard output" in result.stderr


def test_a_closed_pipe_ends_it_quietly(printing):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(printing, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.fixture
def hub(chat_model, tmp_path, monkeypatch):
    with FakeHub() as hub:
        hub.add("tiny/chat", {file.name: file.read_bytes() for file in chat_model.iterdir()})
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def test_progress_is_plain_lines_without_a_terminal(tenon, hub):
    errors = tenon("explain", "tiny/chat").stderr
    assert errors.count("downloading model.safetensors (") == 1
    assert errors.count("loading the weights (") == 1
    assert "\x1b" not in errors


def test_ctrl_c_ends_a_download_cleanly(program, tenon, hub):
    hub.faults["model.safetensors"].append(Fault(stall_after=100_000))
    with Terminal([program, "run", "tiny/chat", "hi"]) as terminal:
        terminal.read_until(r"\rdownloading model.safetensors \[#+ +\] +\d+% of")
        terminal.type(CTRL_C)
        status, shown = terminal.finish()
    assert status == -signal.SIGINT
    assert shown.endswith("\r\x1b[K"), "the bar is erased, and no error follows"

    tenon("explain", "tiny/chat")
    assert "bytes=100000-" in [request.range for request in hub.requests]


def test_ctrl_c_ends_a_load_cleanly(program, real_model, tmp_path):
    ids = ",".join(["1"] * 2000)  # Work enough that it cannot finish first.
    command = [program, "logits", real_model, "--ids", ids, "--out", tmp_path / "out.npy"]
    with Terminal([*command, "--chunk", 8]) as terminal:
        terminal.read_until(r"\rloading the weights \[")
        terminal.type(CTRL_C)
        status, shown = terminal.finish()
    assert status == -signal.SIGINT
    assert "error" not in shown
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"system": 1}', "system is 1, but must be a string"), ('{"temperature": 0}', "from 0.001")],
)
def test_a_bad_decision_config_is_named(tenon, chat_model, tmp_path, content, cause):
    (tmp_path / "decision_config.json").write_text(content)
    error = tenon("serve", chat_model, "--lora", tmp_path, "--port", 0, expect=1).stderr
    assert "decision_config.json" in error and cause in error
