import functools
from pydoc_data.topics import topics

import numpy as np
import pytest
from support.gguf_writer import write_gguf
from support.tiny_models import make_tiny


@pytest.fixture(scope="session")
def logits(tenon, tmp_path_factory):
    """Runs `tenon logits`. Keywords are its options: kv_type="f32" gives --kv-type f32."""
    out = tmp_path_factory.mktemp("logits") / "logits.npy"

    def run(model, ids, min_precision="int8", **options):
        flags = [part for k, v in options.items() for part in (f"--{k.replace('_', '-')}", v)]
        flags += ["--ids", ",".join(map(str, ids)), "--out", out]
        tenon("logits", model, *flags, env={"TENON_MIN_PRECISION": min_precision})
        values = np.load(out)
        out.unlink()
        return values

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The plain tiny checkpoint of a model type. Tests share it, so must not change it."""
    return functools.cache(lambda kind: make_tiny(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture(scope="session")
def real_gguf(real_model, tmp_path_factory):
    """The real model as GGUF in a given encoding, with its tokenizer and template."""
    folder = tmp_path_factory.mktemp("real-gguf")

    @functools.cache
    def convert(encoding):
        return write_gguf(real_model, folder / f"{encoding}.gguf", encoding, pre_tokenizer="smollm")

    yield convert
    for file in folder.iterdir():
        file.unlink()


@pytest.fixture(scope="session")
def prose_ids():
    """The first tokens of a page of Python's built-in manual, by a model's own tokenizer."""
    from tokenizers import Tokenizer

    def encode(folder, count):
        text = " ".join(topics["execmodel"].split())
        ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
        assert len(ids) >= count
        return ids[:count]

    return encode
