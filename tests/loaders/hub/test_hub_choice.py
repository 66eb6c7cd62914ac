"""What a name means: which local path, or which files of a repository."""

import json

import pytest
from support.fake_hub import Fault

SMALL_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
INDEX = "model.safetensors.index.json"


def files(*paths):
    return {path: f"content of {path}".encode() for path in paths}


def folder_with(tmp_path, *names):
    folder = tmp_path / "models"
    folder.mkdir()
    for name in names:
        (folder / name).touch()
    return folder


def index_of(*shards):
    return {INDEX: json.dumps({"weight_map": {f"t{i}": s for i, s in enumerate(shards)}}).encode()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["config.json", "a.gguf"], ""),
        ([], ""),
        (["a.gguf", "README.md", "mmproj-F16.gguf", "imatrix.gguf", "._a.gguf"], "a.gguf"),
        (["a-00002-of-00002.gguf", "a-00001-of-00002.gguf"], "a-00001-of-00002.gguf"),
    ],
)
def test_local_folder(resolve, hub, tmp_path, names, expected):
    folder = folder_with(tmp_path, *names)
    assert resolve(folder) == folder / expected
    assert not hub.requests


def test_several_local_models_are_listed_and_a_file_wins_over_a_repo(resolve, refusal, tmp_path):
    folder = folder_with(tmp_path, "a.gguf", "b.gguf", "c")
    assert "a.gguf, b.gguf" in refusal(folder)
    assert resolve("models/c") == folder / "c"


@pytest.mark.parametrize("name", ["./a", "../a", "/no/a", "~/a", "a/b/c", "a/b.gguf", "a/"])
def test_a_mistyped_path_says_so_without_asking_the_hub(refusal, hub, name):
    assert f"no such file or folder: {name}" in refusal(name)
    assert not hub.requests


def test_a_name_inside_a_local_folder_may_be_either(resolve, refusal, hub, tmp_path):
    folder_with(tmp_path)
    assert "no such file or folder: models/lama" in refusal("models/lama")
    hub.add("models/llama", files("m.gguf"))
    assert resolve("models/llama").name == "m.gguf"


@pytest.mark.parametrize("name", ["", "gpt2", "a--b/c", "a/b--c", "a-/b", "a/..", "a/b c", "a/b?x"])
def test_invalid_names(refusal, hub, name):
    assert "owner/repo" in refusal(name)
    assert not hub.requests


def test_only_the_needed_files_are_downloaded(resolve, hub):
    shards = ["model-1.safetensors", "model-2.safetensors"]
    needed = files(*SMALL_FILES, "chat_template.jinja", *shards) | index_of(*shards, shards[0])
    spare = files("README.md", "consolidated.safetensors", "m.bin", "onnx/config.json", "m.gguf")
    hub.add("o/r", spare | needed)
    folder = resolve("o/r")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == needed
    assert sorted(hub.downloads) == sorted(needed)


def test_a_missing_tokenizer_is_announced_before_the_weights_come(start, hub):
    hub.add("o/r", files("config.json", "model.safetensors", "tokenizer.model"))
    log = start("o/r").communicate(timeout=60)[1]
    assert log.index("has no tokenizer.json") < log.index("progress: model.safetensors")


GGUFS = [
    "Q3-7B-Q4_K_M.gguf",
    "Q3-7B-Q4_K.gguf",
    "Q3-7B-IQ4_XS.gguf",
    "Q3-7B.f16.gguf",
    "Q3-7B-BF16.gguf",
    "q3_7b_q5_0.gguf",
    "Q3 #1-Q2_K-imat.gguf",
    "Q3-7B-UD-Q4_K_XL.gguf",
    "Q3-7B-Q6_K.gguf",
    "Q3-1B-Q6_K.gguf",
    "mmproj-F16.gguf",
    "Q8_0/Q3-7B-Q8_0-00001-of-00002.gguf",
    "Q8_0/Q3-7B-Q8_0-00002-of-00002.gguf",
]


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("", GGUFS[:1]),
        (":q4_k", GGUFS[1:2]),
        (":F16", GGUFS[3:4]),
        (":Q5_0", GGUFS[5:6]),
        (":Q2_K", GGUFS[6:7]),
        (":Q4_K_XL", GGUFS[7:8]),
        (":UD-Q4_K_XL", GGUFS[7:8]),
        (":Q3-1B-Q6_K.gguf", GGUFS[9:10]),
        (":Q8_0", GGUFS[11:]),
    ],
)
def test_quantization(resolve, hub, suffix, expected):
    repo = hub.add("o/r", files("config.json", *GGUFS))
    path = resolve("o/r" + suffix)
    assert path.read_bytes() == repo.files[expected[0]]
    assert hub.downloads == ["mmproj-F16.gguf", *expected]
    assert resolve("o/r" + suffix, HF_HUB_OFFLINE=1) == path


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (files("m-Q8_0.gguf", "m-F16.gguf"), "", "one of: F16, Q8_0"),
        (files("m-Q8_0.gguf"), ":Q4_0", "no Q4_0 model"),
        (files("m-Q8_0.gguf"), ":", "after the colon"),
        (files(*GGUFS), ":Q6_K", "one of: Q3-1B-Q6_K.gguf, Q3-7B-Q6_K.gguf"),
        (files("m-00001-of-00002.gguf"), "", "lacks the shard m-00002-of-00002.gguf"),
        (files("config.json", "model.safetensors"), ":Q4_0", "no GGUF files"),
        (files("config.json", "pytorch_model.bin"), "", "safetensors"),
        (files("config.json") | index_of("gone.safetensors"), "", "names 'gone.safetensors'"),
        (files("config.json") | index_of("../../x"), "", "names '../../x'"),
        (files("config.json", INDEX), "", f"{INDEX}, line 1, column 1: not valid JSON"),
    ],
)
def test_no_model_fits(refusal, hub, content, suffix, message):
    hub.add("o/r", content)
    assert message in refusal("o/r" + suffix)


DRAFTERS = [
    "mtp-m-Q8_0.gguf",
    "dflash-m-F16.gguf",
    "Eagle3-m-Q8_0.gguf",
    "dspark-m-Q4_K_M.gguf",
    "MTP/m-Q8_0-MTP.gguf",
]


def test_a_drafter_is_never_taken_for_the_model(resolve, refusal, hub):
    hub.add("o/r", files("m-Q8_0.gguf", *DRAFTERS))
    assert resolve("o/r:Q8_0").name == resolve("o/r").name == "m-Q8_0.gguf"
    choices, left_out = refusal("o/r:F16").split(". Left out as drafters")
    assert choices.endswith("with one of: Q8_0") and all(name in left_out for name in DRAFTERS)
    assert hub.downloads == ["m-Q8_0.gguf"]
    assert resolve("o/r:mtp-m-Q8_0.gguf").name == "mtp-m-Q8_0.gguf"
    hub.add("o/heads", files(DRAFTERS[0]))
    assert "only drafters" in refusal("o/heads")


def test_a_whole_model_may_have_mtp_in_its_name(resolve, hub):
    hub.add("o/r", files("m-MTP-Q8_0.gguf", "m-MTP-Q4_K_M.gguf", DRAFTERS[0]))
    assert resolve("o/r:Q8_0").name == "m-MTP-Q8_0.gguf"


def sized(sizes):
    return {f"{name}.gguf": name.encode().ljust(size) for name, size in sizes.items()}


def test_a_whole_model_is_told_by_its_size(resolve, hub):
    sizes = {"X-MTP-IQ1_S": 2000, "X-MTP-Q4_K_M": 4900, "X-MTP-Q8_0": 8600, "X-BF16": 16000}
    hub.add("o/r", sized(sizes))
    assert resolve("o/r").name == "X-MTP-Q4_K_M.gguf"
    for quantization in ("Q8_0", "IQ1_S"):
        assert resolve(f"o/r:{quantization}").name == f"X-MTP-{quantization}.gguf"
    hub.add("o/family", sized({"X-4B-MTP-Q8_0": 4000, "X-27B-MTP-Q4_K_M": 16000}))
    assert resolve("o/family:Q8_0").name == "X-4B-MTP-Q8_0.gguf"


@pytest.mark.parametrize("drafter", ["MTP/m-MTP-F16", "m-MTP-F16", "m-DFlash-F16"])
def test_a_drafter_is_told_by_its_size(resolve, refusal, hub, drafter):
    shards = {f"m-MTP-Q8_0-0000{shard}-of-00002": 1500 for shard in (1, 2)}
    hub.add("o/r", sized(shards | {drafter: 1000}))
    assert f"selects: {drafter}.gguf" in refusal("o/r:F16")
    assert not hub.downloads
    assert resolve("o/r").name == "m-MTP-Q8_0-00001-of-00002.gguf"
    assert resolve(f"o/r:{drafter}.gguf").stat().st_size == 1000


def test_sizes_in_a_local_folder(resolve, tmp_path):
    folder = folder_with(tmp_path)
    for name, content in sized({"m-MTP-Q8_0": 9000, "m-MTP-F16": 500}).items():
        (folder / name).write_bytes(content)
    assert resolve(folder) == folder / "m-MTP-Q8_0.gguf"


def test_a_drafter_in_a_local_folder(resolve, refusal, tmp_path):
    folder = folder_with(tmp_path, "m.gguf", DRAFTERS[0])
    assert resolve(folder) == folder / "m.gguf"
    (folder / "m.gguf").unlink()
    assert "only a drafter" in refusal(folder)


LATER_FILES = [
    "added_tokens.json",
    "additional_chat_templates/tool_use.jinja",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
]


def test_a_model_cached_without_the_later_files_opens_and_gains_them(start, resolve, hub):
    repo = hub.add("o/r", files(*SMALL_FILES, *LATER_FILES, "model.safetensors"))
    folder = resolve("o/r")
    for path in LATER_FILES:  # Which leaves the cache as release 1.0 did.
        (folder / path).resolve().unlink()
        (folder / path).unlink()

    def warning(**variables):
        process = start("o/r", **variables)
        output, log = process.communicate(timeout=60)
        assert output.strip() == str(folder), log
        return log

    assert ", ".join(LATER_FILES) in warning(HF_HUB_OFFLINE=1)
    hub.faults[LATER_FILES[0]].append(Fault(status=503))
    assert f"tenon pull o/r@{repo.commit}" in warning()
    hub.requests.clear()
    assert "opens without" not in warning()
    assert all((folder / path).read_bytes() == repo.files[path] for path in LATER_FILES)
    assert all(f"/resolve/{repo.commit}/" in request.path for request in hub.requests)
