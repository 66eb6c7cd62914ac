"""Past the limits of docs/limits.md the refusal is quick: a process that took more processor time
or memory than these caps would be killed."""

import json
import resource
import shutil
import struct
import subprocess

import pytest
from support.protocol import CHAT, chat
from support.server import Server
from support.tiny_model_folder import write_tiny_model

pytestmark = pytest.mark.unsanitized

CPU_SECONDS = 5
MEMORY_BYTES = 1 << 30
CAPS = ["prlimit", f"--cpu={CPU_SECONDS}", f"--data={MEMORY_BYTES}"]
MEGABYTE = "a" * 1_000_000


@pytest.fixture(scope="module")
def model(build_dir, tmp_path_factory):
    return write_tiny_model(build_dir, tmp_path_factory.mktemp("limits") / "tiny")


def with_schema(schema):
    form = {"name": "a", "strict": True, "schema": schema}
    return chat(response_format={"type": "json_schema", "json_schema": form})


def tool(name, **parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def chain(length):
    links = {f"d{i}": {"items": {"$ref": f"#/$defs/d{i + 1}"}} for i in range(length)}
    return {"$defs": links | {f"d{length}": {}}, "$ref": "#/$defs/d0"}


def repeated(definition, times):
    return {"$defs": {"a": definition}, "anyOf": [{"$ref": "#/$defs/a"}] * times}


def history(name, results):
    call = {"id": "1", "function": {"name": name, "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "1", "content": ""}
    return [*chat()["messages"], {"role": "assistant", "tool_calls": [call]}, *[result] * results]


def namespaces(count):
    functions = [{"type": "function", "name": f"f{i}"} for i in range(100)]
    space = {"type": "namespace", "description": "a" * 10_000, "tools": functions}
    return {"input": "hi", "tools": [space | {"name": f"n{i}"} for i in range(count)]}


QUESTION = {"type": "noul", "instructions": "So?"}
WIDE = {"properties": {f"p{i}": {} for i in range(4000)}}
REQUESTS = {
    "depth": (CHAT, lambda: b"[" * 8_000_000, "64 levels"),
    "prompt": (CHAT, lambda: chat(7 * MEGABYTE), "the context holds 256"),
    "messages": (CHAT, lambda: chat(messages=chat()["messages"] * 20_000), "context holds"),
    "more messages": (CHAT, lambda: chat(messages=chat()["messages"] * 200_000), "JSON values"),
    "stop strings": (CHAT, lambda: chat(stop=["a"] * 1_000_000), "at most 16"),
    "stop string": (CHAT, lambda: chat(stop=[MEGABYTE]), "1024 bytes"),
    "choices": (CHAT, lambda: chat(n=10**9), "128"),
    "prompts": ("/v1/completions", lambda: {"prompt": ["a"] * 1_000_000}, "128"),
    "inputs": ("/v1/embeddings", lambda: {"input": ["a"] * 1_000_000}, "2048"),
    "tools": (CHAT, lambda: chat(tools=[tool(f"f{i}") for i in range(20_000)]), "at most 1024"),
    "counted tools": (
        "/v1/messages/count_tokens",
        lambda: {"messages": chat()["messages"], "tools": [{"name": "f"}] * 25_000},
        "at most 1024",
    ),
    "tool name": (CHAT, lambda: chat(tools=[tool(MEGABYTE)]), "1 to 128"),
    "past name": (CHAT, lambda: chat(messages=history(3 * MEGABYTE, 30_000)), "128 bytes"),
    "namespaces": ("/v1/responses", lambda: namespaces(500), "shorter description"),
    "keys": (CHAT, lambda: with_schema({str(i): 0 for i in range(100_000)}), "4096 keys"),
    "references": (CHAT, lambda: with_schema(chain(4000)), "256 levels"),
    "rules": (
        CHAT,
        lambda: with_schema({"prefixItems": [{"maximum": 9.87e300}] * 1000}),
        "500000 rules",
    ),
    "a repeated text": (
        CHAT,
        lambda: with_schema(repeated({"const": 3 * MEGABYTE}, 99_000)),
        "complex",
    ),
    "a repeated name": (
        CHAT,
        lambda: with_schema(repeated({"properties": {3 * MEGABYTE: {}}}, 99_000)),
        "complex",
    ),
    "work over tools": (
        CHAT,
        lambda: chat(tools=[tool(f"f{i}", **WIDE) for i in range(28)]),
        "too",
    ),
    "alternatives": (CHAT, lambda: with_schema({"oneOf": [{"minimum": 1}] * 60_000}), "over 100"),
    "multiple": (CHAT, lambda: with_schema({"type": "integer", "multipleOf": 10**9}), "1000"),
    "pattern": (CHAT, lambda: with_schema({"pattern": MEGABYTE}), "too long"),
    "groups": (CHAT, lambda: with_schema({"pattern": "(" * 4000}), "nested too deeply"),
    "questions": (
        "/v1/systemone",
        lambda: {"state": MEGABYTE, "questions": {str(i): QUESTION for i in range(100_000)}},
        "1 to 64",
    ),
}


@pytest.fixture(scope="module")
def server(build_dir, model):
    with Server(build_dir, model, "--threads", 1) as started:
        resource.prlimit(started.pid, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        yield started


@pytest.mark.parametrize(("path", "make", "cause"), REQUESTS.values(), ids=REQUESTS)
def test_a_request(server, path, make, cause):
    with server.processor_time(CPU_SECONDS):
        response = server.post(path, make())
    assert response.status in (400, 422) and cause in response.text, response.text[:300]


def gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def edited(name, **changes):
    return lambda folder: {name: json.dumps(json.loads((folder / name).read_text()) | changes)}


def normalizers(count, content):
    step = {"type": "Replace", "pattern": {"String": "h"}, "content": content}
    return edited("tokenizer.json", normalizer={"type": "Sequence", "normalizers": [step] * count})


def template(source):
    return lambda _: {"chat_template.jinja": source}


KEY = struct.pack("<Q", 1) + b"k"
ARRAY = struct.pack("<IQ", 9, 1)
LONG_TOKEN = {"id": 260, "content": MEGABYTE, "special": True, "normalized": False}
AROUND = {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "a"}}] * 100_000,
    "special_tokens": {"a": {"ids": [1] * 100_000}},
}
DOUBLING = "{% set n = namespace(a='ab') %}{% for _ in range(99) %}{% set n.a = n.a ~ n.a %}"
FILES = {
    "tensors": (lambda _: {"a.gguf": gguf(2**40, 0)}, "the limit is 1048576"),
    "keys": (lambda _: {"a.gguf": gguf(0, 2**40)}, "the limit is 65536"),
    "elements": (lambda _: {"a.gguf": gguf(0, 1, KEY + struct.pack("<IIQ", 9, 0, 2**60))}, "limit"),
    "arrays": (lambda _: {"a.gguf": gguf(0, 1, KEY + b"\t\0\0\0" + ARRAY * 10**6)}, "too deeply"),
    "header": (lambda _: {"model.safetensors": struct.pack("<Q", 2**50) + b"{}"}, "not a safet"),
    "config size": (lambda _: {"config.json": 17 * MEGABYTE}, "too large"),
    "config depth": (lambda _: {"config.json": "[" * 10**7}, "64 levels"),
    "layers": (edited("config.json", num_hidden_layers=10**9), "4096"),
    "width": (edited("config.json", hidden_size=10**9), "16777216"),
    "end tokens": (edited("config.json", eos_token_id=[1] * 10**6), "1024 tokens"),
    "normalizer steps": (normalizers(1000, "h"), "the limit is 64"),
    "normalizer growth": (normalizers(60, "hhhh"), "32 times"),
    "added token": (edited("tokenizer.json", added_tokens=[LONG_TOKEN]), "1024 bytes"),
    "tokens around": (edited("tokenizer.json", post_processor=AROUND), "over 64 tokens"),
    "template size": (template(2 * MEGABYTE), "longer than 1048576"),
    "template depth": (template("{{" + "(" * 400_000 + ")" * 400_000 + "}}"), "64 deep"),
    "template recursion": (template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "400 deep"),
    "template steps": (template("{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3), "steps"),
    "template text": (template(DOUBLING + "{% endfor %}"), "steps"),
    "settings size": (lambda _: {"tenon.toml": "#" + MEGABYTE}, "too large"),
    "settings depth": (lambda _: {"tenon.toml": "a." * 10_000 + "a = 1"}, "too deeply"),
}


@pytest.mark.parametrize(("make", "cause"), FILES.values(), ids=FILES)
def test_a_file(build_dir, model, tmp_path, make, cause):
    folder = shutil.copytree(model, tmp_path / "model")
    for name, content in make(folder).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = [
        build_dir / "bin/tenon",
        "run",
        next(folder.glob("*.gguf"), "."),
        "hi",
        "--threads=1",
    ]
    result = subprocess.run([*CAPS, *command], cwd=folder, capture_output=True, text=True)
    assert result.returncode in (1, 2) and cause in result.stderr, result.stderr[:300]


@pytest.mark.parametrize("unit", [" ", "a", "1", "\n", "é"])
def test_a_long_run_is_tokenized_within_the_caps(build_dir, real_model, tmp_path, unit):
    (tmp_path / "text").write_text(unit * 1_000_000)
    command = [build_dir / "bin/tenon", "tokenize", real_model, "--file", tmp_path / "text"]
    assert len(json.loads(subprocess.check_output([*CAPS, *command]))) > 1000
