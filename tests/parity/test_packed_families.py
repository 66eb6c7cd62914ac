"""Families that are published only in quantized form, from that form and through llama.cpp's."""

from functools import partial

import pytest
from parity.cases import CASES
from support.converter import convert_tiny
from support.packed_families import pack_deepseek_v4, pack_inkling
from support.parity import assert_exact_gate, assert_rounded_gate, transformers_logits
from support.tiny_models import make_tiny, random_ids

IDS = random_ids(200)
WHOLE_BLOCKS = {"moe_intermediate_size": 128}
# Over its 15 passes, int8 inputs would send most rows to other experts, in transformers too.
EVERY_EXPERT = {"num_experts_per_tok": 7}
FORMS = {
    "deepseek-v4": ("deepseek-v4", pack_deepseek_v4, {}),
    "inkling-nvfp4": ("inkling2", partial(pack_inkling, scheme="nvfp4"), WHOLE_BLOCKS),
    "inkling-mini-mxfp8": ("inkling2-mini", partial(pack_inkling, scheme="mxfp8"), EVERY_EXPERT),
}


@pytest.fixture(scope="module", params=FORMS)
def published(request, tmp_path_factory):
    """The packed folder, and transformers' logits for its values."""
    case, pack, more = FORMS[request.param]
    model_type, _, settings = CASES[case]
    root = tmp_path_factory.mktemp(request.param)
    packed, dense = pack(make_tiny(root / "source", model_type, **settings | more), root)
    return packed, transformers_logits(dense, IDS)


def test_the_folder(logits, published):
    packed, expected = published
    assert_exact_gate(logits(packed, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(packed, IDS, backend="cpu"), expected)


def test_as_tenon_converts_it(logits, tenon, published, tmp_path):
    packed, expected = published
    tenon("quantize", packed, tmp_path / "m.gguf", "--type", "F32")
    assert_exact_gate(logits(tmp_path / "m.gguf", IDS, kv_type="f32"), expected)


@pytest.mark.full
def test_as_llama_cpp_converts_it(logits, llama_cpp_source, published, tmp_path):
    """It rounds V4's FP8 matrices to Q8_0, so that file is held to the gate for rounding."""
    packed, expected = published
    convert_tiny(llama_cpp_source, {tmp_path / "m.gguf": [packed]})
    actual = logits(tmp_path / "m.gguf", IDS, backend="reference", kv_type="f32")
    (assert_rounded_gate if "deepseek" in str(packed) else assert_exact_gate)(actual, expected)
