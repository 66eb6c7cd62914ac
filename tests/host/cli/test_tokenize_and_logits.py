import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from support.parity import assert_exact_gate, assert_same_bits, transformers_logits
from support.tiny_models import random_ids


@pytest.mark.parametrize("text", ["", "\ufeff a\r\nb\0é<end>\n\n"])
@pytest.mark.parametrize("special", [True, False])
def test_tokenize_takes_the_exact_bytes(tenon, base_model, tmp_path, text, special):
    from tokenizers import Tokenizer

    oracle = Tokenizer.from_file(str(base_model / "tokenizer.json"))
    (tmp_path / "text").write_bytes(text.encode())
    flags = [] if special else ["--no-special"]
    for file in (tmp_path / "text", "-", "/dev/stdin"):
        output = tenon("tokenize", base_model, "--file", file, *flags, stdin=text).stdout
        assert json.loads(output) == oracle.encode(text, add_special_tokens=special).ids


def test_tokenize_names_a_file_that_it_cannot_read(tenon, base_model, tmp_path):
    assert "gone: No such" in tenon("tokenize", base_model, "--file", "gone", expect=1).stderr
    assert "Is a directory" in tenon("tokenize", base_model, "--file", tmp_path, expect=1).stderr


def test_logits_equal_those_of_transformers_in_any_chunks(tenon, bare_model, tmp_path):
    ids = random_ids(70)

    def logits(*flags):
        tenon(
            "logits", bare_model, "--ids", ids, "--out", tmp_path / "out", "--kv-type=f32", *flags
        )
        return np.load(tmp_path / "out")

    whole = logits()
    assert_exact_gate(whole, transformers_logits(bare_model, ids))
    for chunk in (1, 3, 100_000):
        assert_same_bits(logits("--chunk", chunk), whole, f"chunks of {chunk}")
    assert [file.name for file in tmp_path.iterdir()] == ["out"]


def test_logits_that_are_not_finite_come_with_a_warning(tenon, bare_model, tmp_path):
    from safetensors.numpy import load_file, save_file

    folder = shutil.copytree(bare_model, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors["model.embed_tokens.weight"][7, 0] = np.nan
    save_file(tensors, folder / "model.safetensors")
    result = tenon("logits", folder, "--ids", "1,2,7", "--out", tmp_path / "out")
    assert "are not all finite" in result.stderr
    assert np.isnan(np.load(tmp_path / "out")[2]).all()


def test_a_failure_leaves_an_older_file_alone(tenon, program, bare_model, tmp_path):
    out = tmp_path / "out.npy"
    out.write_text("older")
    assert "259" in tenon("logits", bare_model, "--ids", "1,259", "--out", out, expect=2).stderr

    command = [program, "logits", bare_model, "--ids", "1,2,3,4,5,6,7,8,9", "--out", out]
    limited = subprocess.run(["sh", "-c", 'ulimit -f 4; "$@"', "sh", *command], capture_output=True)
    assert limited.returncode == 1
    assert b"out.npy: File too large" in limited.stderr

    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_a_bad_output_path_is_found_before_the_model_loads(tenon, tmp_path):
    for out in (tmp_path / "gone" / "out.npy", tmp_path):
        result = tenon("logits", "no-model", "--ids", 1, "--out", out, expect=1)
        assert f"cannot write {out}" in result.stderr


def test_logits_go_through_a_link_or_into_a_pipe(program, bare_model, tmp_path):
    command = [program, "logits", bare_model, "--ids", "1,2", "--out"]
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("file")
    subprocess.run([*command, tmp_path / "link"], check=True)
    piped = subprocess.check_output([*command, "/proc/self/fd/1"])
    assert piped == (tmp_path / "file").read_bytes()
    assert np.load(io.BytesIO(piped)).shape == (2, 259)
