"""The cache: where it is, when it is whole, and sharing it with huggingface_hub."""

import shutil
import subprocess

import pytest
from support.fake_hub import Fault, blob_name

MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"",
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{}",
    "model.safetensors": bytes(range(256)) * 100,
}
README = {"README.md": b"A model"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"HF_HOME": ""}, "home/.cache/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "~/models", "XDG_CACHE_HOME": "xdg"}, "home/models/hub"),
        ({"HF_HUB_CACHE": "direct"}, "direct"),
    ],
)
def test_location(resolve, hub, tmp_path, variables, folder):
    commit = hub.add("o/r", MODEL).commit
    path = resolve("o/r", HF_ENDPOINT=hub.url + "/", **variables)
    assert path == tmp_path / folder / "models--o--r/snapshots" / commit
    assert contents(path) == MODEL


def test_a_whole_model_needs_no_network(resolve, hub):
    hub.add("o/r", MODEL | README)
    path = resolve("o/r")
    hub.requests.clear()
    assert resolve("o/r") == path
    assert not hub.requests


@pytest.mark.parametrize("value", ["1", "true", "ON"])
def test_offline_and_not_cached(refusal, hub, cache, value):
    hub.add("o/r", MODEL)
    message = refusal("o/r", HF_HUB_OFFLINE=value)
    assert "HF_HUB_OFFLINE" in message and str(cache) in message
    assert not hub.requests


@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_cache_is_mended(resolve, refusal, hub, damage):
    hub.add("o/r", MODEL)
    blob = (resolve("o/r") / "model.safetensors").resolve()
    if damage == "cut":
        blob.write_bytes(b"short")
    else:
        blob.unlink()
    assert "model.safetensors is missing or cut short" in refusal("o/r", HF_HUB_OFFLINE=1)
    hub.downloads.clear()
    assert contents(resolve("o/r")) == MODEL
    assert hub.downloads == ["model.safetensors"]


def test_similar_names_are_kept_apart(resolve, hub):
    for name in ["a/b-c", "a-b/c"]:
        hub.add(name, {"m.gguf": name.encode()})
        resolve(name)
    for name in ["a/b-c", "a-b/c"]:
        assert resolve(name, HF_HUB_OFFLINE=1).read_text() == name


def test_a_new_commit_does_not_lose_what_was_downloaded(resolve, refusal, hub):
    hub.add("o/r", {"m-Q8_0.gguf": b"eight"})
    resolve("o/r")
    hub.add("o/r", {"m-Q8_0.gguf": b"eight", "m-Q4_0.gguf": b"four"})
    hub.faults["m-Q4_0.gguf"].append(Fault(status=403))
    refusal("o/r:Q4_0")
    assert resolve("o/r:Q8_0", HF_HUB_OFFLINE=1).read_text() == "eight"
    assert resolve("o/r:Q4_0").read_text() == "four"
    assert resolve("o/r:Q8_0", HF_HUB_OFFLINE=1).read_text() == "eight"


def test_huggingface_hub_reads_what_we_write(resolve, hub, cache):
    from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

    commit = hub.add("o/r", MODEL | README).commit
    path = resolve("o/r")
    where = {"cache_dir": cache, "endpoint": hub.url, "token": False}

    offline = where | {"local_files_only": True}
    assert snapshot_download("o/r", allow_patterns=list(MODEL), **offline) == str(path)
    assert hf_hub_download("o/r", "config.json", **offline) == str(path / "config.json")
    scan = scan_cache_dir(cache)
    assert not scan.warnings
    assert [(r.repo_id, r.refs["main"].commit_hash, r.nb_files) for r in scan.repos] == [
        ("o/r", commit, len(MODEL))
    ]

    hub.downloads.clear()
    snapshot_download("o/r", **where)
    assert hub.downloads == ["README.md"]


@pytest.mark.parametrize("keep_listing", [True, False])
@pytest.mark.parametrize("left_out", [[], ["tokenizer.json"], ["model.safetensors"]])
def test_we_read_what_huggingface_hub_writes(resolve, hub, cache, keep_listing, left_out):
    from huggingface_hub import snapshot_download

    hub.add("o/r", MODEL | README)
    path = snapshot_download(
        "o/r", cache_dir=cache, endpoint=hub.url, token=False, ignore_patterns=["*.md", *left_out]
    )
    if not keep_listing:
        shutil.rmtree(cache / "models--o--r/trees")
    hub.requests.clear()
    hub.downloads.clear()
    assert str(resolve("o/r")) == path
    assert hub.downloads == left_out
    assert bool(hub.requests) == bool(left_out)


def test_waits_for_the_lock_of_huggingface_hub(start, hub, cache):
    from huggingface_hub.utils import WeakFileLock

    hub.add("o/r", {"m.gguf": b"weights"})
    blob = cache / "models--o--r/blobs" / blob_name("m.gguf", b"weights")
    lock = cache / ".locks/models--o--r" / f"{blob.name}.lock"
    lock.parent.mkdir(parents=True)
    blob.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        process = start("o/r")
        assert any("waiting for another" in line for line in process.stderr)
        blob.write_bytes(b"weights")
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert not hub.downloads


def test_programs_that_start_together_download_once(start, hub):
    hub.add("o/r", MODEL)
    processes = [start("o/r") for _ in range(4)]
    assert len({process.communicate(timeout=60)[0] for process in processes}) == 1
    assert [process.returncode for process in processes] == [0] * 4
    assert hub.downloads.count("model.safetensors") == 1


@pytest.mark.full
def test_the_real_hub(build_dir, real_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    command = [build_dir / "tests/bin/hub_driver", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    folder = tmp_path / result.stdout.strip()
    for name in MODEL:
        assert (folder / name).read_bytes() == (real_model / name).read_bytes()
