"""`pull`, `list` and `rm`, against a hub on the loopback interface."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, Shape
from support.fake_hub import FakeHub, Fault
from support.pictures import clutter
from support.server import wait_until

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(chat_model, tmp_path, monkeypatch):
    with FakeHub() as hub:
        hub.add("a/b", {path.name: path.read_bytes() for path in chat_model.iterdir()})
        files = {f"m-Q8_0-0000{n}-of-00002.gguf": bytes([n]) * 3000 for n in (1, 2)}
        hub.add("a/files", files | {"m-Q4_K_M.gguf": b"4" * 1000})
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        yield hub


@pytest.fixture
def pull(tenon, hub):
    return lambda name: Path(tenon("pull", name).stdout.strip())


@pytest.fixture
def listed(tenon, hub):
    def run():
        repos = json.loads(tenon("list", "--json").stdout)
        return {model["name"]: model["whole"] for repo in repos for model in repo["models"]}

    return run


def test_a_missing_quantization_is_made_once(tenon, program, hub, listed, tmp_path):
    from huggingface_hub import scan_cache_dir, snapshot_download

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([program, "pull", f"a/b:{q}"], **pipes) for q in ("Q4_K_M", "q4_k")]
    (path, log), (same_path, other_log) = (each.communicate(timeout=120) for each in both)
    assert path == same_path and (log + other_log).count("is made from its safetensors") == 1
    assert hub.downloads.count(WEIGHTS) == 1
    assert listed() == {"a/b": True, "a/b:Q4_K_M": True}

    requests = len(hub.requests)
    for name in ("a/b:Q4_K_M", "a/b:Q8_0"):
        tenon("run", name, "hi", "--max-tokens", 1, "--logit-bias", "65=100")
    assert len(hub.requests) == requests and len(listed()) == 3
    assert "does not make IQ1_S" in tenon("pull", "a/b:IQ1_S", expect=1).stderr

    cache = tmp_path / "hf" / "hub"
    assert not scan_cache_dir(cache).warnings
    assert Path(snapshot_download("a/b", cache_dir=cache, local_files_only=True), WEIGHTS).exists()


@pytest.mark.heavy
def test_a_server_that_is_stopped_while_it_quantizes_leaves_no_part(
    program, hub, real_model, listed, tmp_path
):
    hub.add("a/real", {path.name: path.read_bytes() for path in real_model.iterdir()})

    def made():
        files = (tmp_path / "hf").glob("hub/*/tenon-1/*/*")
        return [path for path in files if path.suffix != ".lock"]

    command = [program, "serve", "a/real:Q4_K_M", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        wait_until(made)
        server.terminate()
    assert (server.returncode, made(), listed()) == (0, [], {"a/real": True})


def test_pull_updates_and_revisions_stay(tenon, hub, pull, listed):
    old = hub.repos["a/b"]
    old.tags = ["v1", "refs/pr/2"]
    assert pull("a/b@v1") == pull("a/b@refs/pr/2") == pull(f"a/b@{old.commit}") == pull("a/b")
    new = hub.add("a/b", old.files | {"chat_template.jinja": b"new"})
    assert tenon("inspect", "a/b", "--template").stdout != "new"
    assert pull("a/b").name == new.commit and hub.downloads.count(WEIGHTS) == 1
    assert tenon("inspect", "a/b", "--template").stdout == "new"
    assert tenon("inspect", "a/b@v1", "--template").stdout != "new"
    assert listed() == {"a/b": True, "a/b@refs/pr/2": True}

    tenon("rm", "a/b@v1", "--yes")
    assert listed() == {"a/b": True, "a/b@refs/pr/2": True}
    tenon("rm", "a/b@refs/pr/2", "--yes")
    assert listed() == {"a/b": True}
    assert "no branch, tag or commit 'v9'" in tenon("pull", "a/b@v9", expect=1).stderr
    for revision in ("", "../x", "a//b", "a?b"):
        assert "after the @" in tenon("pull", f"a/b@{revision}", expect=2).stderr
    assert "OFFLINE" in tenon("pull", "a/b", env={"HF_HUB_OFFLINE": "1"}, expect=2).stderr


def test_faults_never_leave_a_whole_model_and_the_next_pull_resumes(
    tenon, program, hub, pull, listed, tmp_path
):
    content = hub.repos["a/b"].files[WEIGHTS]
    hub.faults[WEIGHTS] += [Fault(content=b"x" + content[1:])] * 2
    assert WEIGHTS in tenon("pull", "a/b", expect=1).stderr
    assert list(listed().values()) == [False]

    hub.faults[WEIGHTS] += [Fault(status=429), Fault(cut_after=1000), Fault(stall_after=200_000)]
    with subprocess.Popen([program, "pull", "a/b"], stderr=subprocess.DEVNULL) as process:
        partial = wait_until(
            lambda: [p for p in tmp_path.rglob("*.incomplete") if p.stat().st_size > 100_000]
        )[0]
        assert "another program" in tenon("rm", "a/b", "--yes", expect=1).stderr
        process.kill()
    assert list(listed().values()) == [False]
    tenon("inspect", "a/b", env={"HF_HUB_OFFLINE": "1"}, expect=1)

    begun = partial.stat().st_size
    assert (pull("a/b") / WEIGHTS).read_bytes() == content
    assert hub.requests[-1].range == f"bytes={begun}-"
    assert listed() == {"a/b": True}


def test_rm_says_what_it_frees_and_asks(tenon, pull, listed, tmp_path):
    for name in ("a/files:Q8_0", "a/files:Q4_K_M", "a/b:Q8_0"):
        pull(name)
    for answer in ("", "n\n", "yellow\n"):
        assert "frees 5.9 KiB" in tenon("rm", "a/files:q8_0", stdin=answer, expect=1).stderr
    assert len(listed()) == 4
    tenon("rm", "a/files:q8_0", stdin="y\n")
    tenon("rm", "a/b:Q8_0", "--yes")
    assert listed() == {"a/b": True, "a/files:Q4_K_M": True}
    cache = tmp_path / "hf" / "hub"
    assert len(os.listdir(cache / "models--a--files" / "blobs")) == 1
    assert "a/files:Q4_K_M" in tenon("list").stdout

    tenon("rm", "a/files", "--yes")
    assert sorted(os.listdir(cache)) == [".locks", "models--a--b"]
    for name in ("a/files", "a/b:Q8_0", "a/b@v1", "../hub", "a/b:../../refs/main"):
        tenon("rm", name, "--yes", expect=1)
    assert listed() == {"a/b": True}


def test_rm_takes_no_more_than_it_is_told_and_finds_what_takes_room(tenon, hub, pull, tmp_path):
    hub.add("a/two", {f"{name}.gguf": name.encode() * 500 for name in ("x-Q4_0", "y-Q4_0", "F16")})
    first, _ = pull("a/two:x-Q4_0"), pull("a/two:y-Q4_0")
    assert "more than one" in tenon("rm", "a/two:Q4_0", "--yes", expect=2).stderr
    assert "x-Q4_0.gguf" in tenon("rm", "a/two", expect=1).stderr
    assert "downloaded file" in tenon("quantize", "a/b", "--out", first, expect=2).stderr

    hub.faults["F16.gguf"] += [Fault(cut_after=1000), Fault(status=404)]
    tenon("pull", "a/two:F16", expect=1)
    (tmp_path / "hf/hub/models--old").mkdir()
    (tmp_path / "hf/hub/models--old/file").write_text("x" * 77)
    assert all(part in tenon("list").stdout for part in ("not finished", "77 B  old"))
    assert "freed 1000 B" in tenon("rm", "a/two:F16", "--yes").stdout
    assert "freed 77 B" in tenon("rm", "old", "--yes").stdout


def damage(path):
    content = path.read_bytes()
    path.resolve().chmod(0o644)
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(200) + content[middle + 200 :])
    assert path.read_bytes() != content
    return content


@pytest.mark.parametrize(
    ("name", "file"), [("a/b", WEIGHTS), ("a/b", "tokenizer.json"), ("a/files:Q4_K_M", "")]
)
def test_pull_verifies_and_mends(tenon, hub, pull, name, file):
    path = pull(name) / file
    content = damage(path)
    hub.downloads.clear()
    assert f"{path.name} is damaged" in tenon("pull", name).stderr
    assert path.read_bytes() == content and hub.downloads == [path.name]
    assert "damaged" not in tenon("pull", name).stderr


def test_pull_mends_what_was_quantized(tenon, pull):
    made = pull("a/b:Q8_0")
    content = damage(made)
    assert pull("a/b:Q8_0").read_bytes() == content
    damage(pull("a/b") / WEIGHTS)
    made.unlink()
    tenon("inspect", "a/b:Q8_0")  # Makes it from the damaged weights.
    assert made.read_bytes() != content
    assert pull("a/b:Q8_0").read_bytes() == content


def test_files_in_the_shared_store(tenon, hub, pull, tmp_path):
    from huggingface_hub import scan_cache_dir
    from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store, shared_blob_path

    cache, content = tmp_path / "hf" / "hub", b"4" * 1000
    hub.add("a/copy", {"m.gguf": content})
    for name in ("a/files:Q4_K_M", "a/copy"):
        blob = str(pull(name).resolve())
        assert publish_blob_to_shared_store(
            blob_path=blob, xet_hash="ab" * 32, cache_dir=cache, expected_size=len(content)
        )
    shared = shared_blob_path(cache, "ab" * 32)
    assert all(repo["bytes"] > 1000 for repo in json.loads(tenon("list", "--json").stdout))

    damage(shared)
    assert pull("a/copy").resolve() == shared and shared.read_bytes() == content
    assert "freed 0 B" in tenon("rm", "a/files:Q4_K_M", "--yes").stdout
    assert shared.read_bytes() == content
    assert "KiB" in tenon("rm", "a/copy", "--yes").stdout
    assert [path.suffix for path in shared.parent.iterdir()] == [".lock"]
    assert not scan_cache_dir(cache).warnings


def test_pull_names_a_tokenizer_that_is_lacking(tenon, hub):
    files = hub.repos["a/b"].files | {"tokenizer.model": b"pieces"}
    del files["tokenizer.json"]
    hub.add("a/old", files)
    assert "only as tokenizer.model" in tenon("pull", "a/old").stderr


def test_a_file_that_an_earlier_release_quantized_gains_the_later_settings(
    tenon, hub, pull, tmp_path
):
    made = pull("a/b:Q8_0")
    # Release 1.0 wrote neither this key nor the suppressed tokens, and its pins have no revision.
    made.write_bytes(made.read_bytes().replace(b"tenon.companions", b"tenon.xxxxxxxxxx"))
    made.with_suffix(".gguf.sha256").unlink()
    pin = tmp_path / "old.pin"
    tenon("pin", shutil.copy(made, tmp_path), "--out", pin)
    pin.write_text(pin.read_text().replace('"companions": 2', '"companions": 1'))
    settings = pull("a/b") / "generation_config.json"
    settings.unlink()
    settings.write_text(json.dumps({"suppress_tokens": [64]}))

    flags = ["--logit-bias=64=200", "--logit-bias=65=100", "--max-tokens=2", "--require-pin", pin]
    result = tenon("run", "a/b:Q8_0", "hi", *flags, env={"HF_HUB_OFFLINE": "1"})
    assert result.stdout == "bb\n"
    assert "source/generation_config.json" in result.stderr and "tenon pin" in result.stderr


def test_a_model_that_sees_comes_with_its_encoder(tenon, hub, pull, listed, tiny_vlm, tmp_path):
    def sees(name):
        flags = ["--image", tmp_path / "a.png", "--temperature", 0, "--max-tokens", 8]
        return tenon("run", name, "Hi", *flags).stdout

    clutter(50, 40).save(tmp_path / "a.png")
    folder = tiny_vlm("gemma3")
    hub.add("a/eyes", {path.name: path.read_bytes() for path in folder.iterdir()})
    assert sees("a/eyes") == sees(folder) == sees("a/eyes:F32")
    assert {"a/eyes", "a/eyes:F32"} == set(listed())

    made = pull("a/eyes:F32")
    text, encoder = made.read_bytes(), made.with_name(f"mmproj-{made.name}").read_bytes()
    files = {"e-Q8_0.gguf": text, "e-Q4_0.gguf": text + b"\0" * 32, "mmproj-F16.gguf": encoder}
    hub.add("a/eyes-GGUF", files | {"mmproj-Q8_0.gguf": b"not this one"})
    mmproj = pull("a/eyes-GGUF:Q8_0").with_name("mmproj-F16.gguf")
    assert mmproj.exists() and "mmproj-Q8_0.gguf" not in hub.downloads
    pull("a/eyes-GGUF:Q4_0")
    tenon("rm", "a/eyes-GGUF:Q4_0", "--yes")
    assert sees("a/eyes-GGUF:Q8_0") == sees(folder)
    tenon("rm", "a/eyes:F32", "--yes")
    assert not list(made.parent.glob("*.gguf"))


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"model_type": "rwkv"}, "rwkv"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
    ],
)
def test_what_tenon_lacks_is_named_before_the_weights_come(tenon, hub, chat_model, setting, named):
    files = {path.name: path.read_bytes() for path in chat_model.iterdir()}
    config = json.loads(files["config.json"]) | setting
    hub.add("a/other", files | {"config.json": json.dumps(config).encode()})
    for command in (["pull", "a/other"], ["pull", "a/other:Q8_0"], ["run", "a/other", "hi"]):
        assert named in tenon(*command, expect=1).stderr
    assert WEIGHTS not in hub.downloads
    assert tenon("tokenize", "a/other", "--file", chat_model / "config.json").stdout


@pytest.mark.parametrize("architecture", ["llama", "rwkv7"])
def test_a_gguf_file_is_judged_by_its_start(tenon, hub, tmp_path, architecture):
    file = tmp_path / "m-Q8_0.gguf"
    shape = Shape(architecture, 1, 1024, 16384, 8, 8, 128, 300, True)
    write_shaped_gguf(shape, MIXES["Q8_0"], file)
    hub.add("a/large", {file.name: file.read_bytes()})
    if architecture == "llama":
        assert Path(tenon("pull", "a/large").stdout.strip()).read_bytes() == file.read_bytes()
        return
    error = tenon("pull", "a/large", expect=1).stderr
    assert "rwkv7" in error and "m-Q8_0.gguf of a/large" in error
    [start] = (tmp_path / "hf").rglob("blobs/*")
    assert start.stat().st_size < 33 << 20 < 50 << 20 < file.stat().st_size
