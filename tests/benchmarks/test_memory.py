"""The memory benchmark's models run. What they take is left to the benchmark."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.memory import QUANTIZATIONS, write_model
from benchmarks.shapes import SHAPES

SMALL = replace(SHAPES["qwen3-0.6b"], layers=2, hidden=256, ffn=512, heads=2, kv_heads=1)


@pytest.mark.parametrize("experts", [0, 3])
@pytest.mark.parametrize("kind", QUANTIZATIONS)
def test_a_shaped_folder_gives_finite_logits(tenon, tmp_path, kind, experts):
    shape = replace(SMALL, vocabulary=300, experts=experts, experts_used=2)
    model = write_model(shape, kind, tmp_path)
    tenon("logits", model, "--ids", "1,2,3", "--out", tmp_path / "logits.npy")
    assert 0.1 < np.load(tmp_path / "logits.npy").std() < 10
