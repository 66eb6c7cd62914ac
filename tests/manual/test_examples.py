"""Runs the manual's examples as they are written, on the real model.

Those that build or install something are in tests/packaging, and zsh is in test_completion.py. The
benchmarks run only until they have accepted their arguments.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import anthropic
import openai
import pytest
from support.adapters import make_adapter, write_gguf_adapter
from support.pictures import shape
from support.server import Server

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# Only these are run. Any other could change the machine, or take many minutes.
RUN = re.compile(r"model=\S+\s|(git diff \| |source <\()?tenon |curl ")
LEFT_OUT = re.compile(r"build/mine|--window 2048|completion zsh")
ADDRESS = "http://127.0.0.1:8080"

# Greedy, so that a run is always the same, and failing on an HTTP error.
PRELUDE = """set -eo pipefail
tenon() { if [[ $1 == run ]]; then "$PROGRAM" "$@" --temperature 0; else "$PROGRAM" "$@"; fi; }
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
git() { echo '-old line'; }
"""

BENCHMARK = re.compile(r"^(?:(.*) -m benchmarks\.(\w+)|scripts/benchmark\.sh)(.*)", re.M)
TESTS_PYTHON = "$(scripts/python-env.sh)/bin/python"
# llama.cpp is installed only for the full tests.
PARSE_ONLY = """import argparse, runpy, sys, unittest.mock
sys.modules["llama_cpp"] = unittest.mock.MagicMock()
parse = argparse.ArgumentParser.parse_args
name = sys.argv.pop(1)
if name == "benchmarks.compare":  # It checks the names of cases after argparse has returned.
    runpy.run_module(name)["_parse_arguments"]()
    print("accepted")
else:
    argparse.ArgumentParser.parse_args = lambda self: (parse(self), print("accepted"), sys.exit())
    runpy.run_module(name, run_name="__main__")
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def commands(block):
    """A synopsis becomes a command with all of its options."""
    block = re.sub(r"\n +(?=\[)", " ", block).replace("build/bin/", "").replace("\\\n", "")
    block = re.sub(r"\[(--[\w -]+)\]", lambda option: re.sub(r" N$", " 8", option[1]), block)
    pending = ""
    for line in block.splitlines():
        pending += f"{line}\n"
        # An open here-document is only a warning.
        if not subprocess.run(["bash", "-n", "-c", pending], capture_output=True).stderr:
            yield pending
            pending = ""


def commands_to_run(page):
    found = (command for block in blocks(page, "sh") for command in commands(block))
    return [command for command in found if RUN.match(command) and not LEFT_OUT.search(command)]


@pytest.fixture(scope="module")
def files(tenon, real_model, embedding_model, gpt2_model, real_vlm, tmp_path_factory):
    """What each name in an example stands for."""
    work = tmp_path_factory.mktemp("files")
    gguf = work / "model.gguf"
    tenon("quantize", real_model, gguf, "--type", "Q8_0")
    adapter = make_adapter(real_model, work / "peft", strength=0.01, target_modules=["v_proj"])
    (text := work / "text").write_text("The sky is blue because air scatters light.")
    (work / "empty").mkdir()
    shape("circle", "red").save(work / "photo.jpg")
    return {
        "MODEL BASE model.gguf model-Q4_K_M.gguf Qwen3-4B-Q4_K_M.gguf model-F16.gguf": gguf,
        "model-00002-of-00003.gguf path/to/Qwen3-0.6B path/to/Qwen3-4B-AWQ": real_model,
        "path/to/peft-folder path/to/adapter math code": adapter,
        "adapter.gguf": write_gguf_adapter(real_model, adapter, work / "adapter.gguf"),
        "text.txt sample.txt other.txt typical.txt": text,
        "photo.jpg": work / "photo.jpg",
        "models": work / "empty",
    }


@pytest.fixture
def folder(files, tmp_path, monkeypatch, build_dir):
    for names, target in files.items():
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROGRAM", str(build_dir / "bin/tenon"))
    monkeypatch.setenv("TENON_MAX_IMAGE_TOKENS", "64")
    return tmp_path


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    from support.tiny_models import add_byte_tokenizer, make_tiny

    return add_byte_tokenizer(make_tiny(tmp_path_factory.mktemp("mixture"), "mixtral"))


@pytest.mark.parametrize("page", list(filter(commands_to_run, PAGES)))
def test_commands(build_dir, folder, mixture, page):
    def shell(script):
        result = subprocess.run(
            ["bash", "-c", PRELUDE + script], input="Hi", capture_output=True, text=True
        )
        assert result.returncode == 0, f"{script}{result.stdout}{result.stderr}"
        return result.stdout

    variables, server = "", None
    with ExitStack() as servers:
        for command in commands_to_run(page):
            if command.startswith("model="):
                variables += command
            elif command.startswith("tenon serve"):
                words = shlex.split(shell(f"{variables}HOME=.; echo {command}"))
                server = servers.enter_context(Server(build_dir, *words[2:]))
            elif command.startswith("curl"):
                server = server or servers.enter_context(Server(build_dir, "MODEL"))
                assert shell(command.replace(ADDRESS, server.url))
            else:
                shell(variables + re.sub(r"(?<=tenon routing )\S+", str(mixture), command))


@pytest.mark.parametrize("page", [p for p in PAGES if BENCHMARK.search("".join(blocks(p, "sh")))])
def test_benchmarks_accept_their_arguments(page):
    text = "".join(blocks(page, "sh")).replace("$python", TESTS_PYTHON)
    for python, module, arguments in BENCHMARK.findall(text):
        assert not module or python.replace(" --full", "") == f'PYTHONPATH=tests "{TESTS_PYTHON}"'
        line = re.sub(r'"\$\{peer\[@]}"|[][]', "", arguments)
        words = [f"benchmarks.{module or 'compare'}", *shlex.split(line, comments=True)]
        command = [sys.executable, "-c", PARSE_ONLY, *words]
        result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
        assert result.stdout == "accepted\n", f"{words}: {result.stderr}"


@pytest.mark.parametrize("page", pages_with("toml"))
def test_config_files(tenon, tmp_path, page):
    for block in blocks(page, "toml"):
        (tmp_path / "tenon.toml").write_text(block)
        tenon("plugin", "list", "--config", tmp_path / "tenon.toml")


def test_python_clients(build_dir, folder):
    tool = {"type": "function", "function": {"name": "now"}}
    names = {"openai": openai, "anthropic": anthropic, "tools": [tool]}
    names["messages"] = [{"role": "user", "content": "Hi"}]
    examples = [block for page in PAGES for block in blocks(page, "python")]
    assert len(examples) >= 3
    with Server(build_dir, "chat=MODEL", "--context", 256) as server:
        for example in examples:
            exec(example.replace(ADDRESS, server.url), dict(names))


def test_the_family_that_is_shown_is_the_real_one():
    (shown,) = blocks("adding-a-model.md", "cpp")
    assert shown in (ROOT / "core/models/families/gpt_oss.cpp").read_text()
