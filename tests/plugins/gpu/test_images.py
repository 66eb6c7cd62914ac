"""Encoders and their decoders on emulated GPUs, against the reference plugin."""

import pytest
from support.parity import assert_exact_gate, assert_same_bits
from support.pictures import clutter
from support.seeing import Chat, run_chat
from support.tiny_vlms import VLMS

CHAT = Chat(["See", clutter(133, 71), clutter(40, 90, 1), "both."])
QUICK = [("qwen3-vl", "cuda"), ("gemma4-large", "hip")]
CASES = [
    pytest.param(name, plugin, marks=[] if (name, plugin) in QUICK else [pytest.mark.full])
    for name in VLMS
    for plugin in ("cuda", "hip")
]


@pytest.mark.parametrize(("name", "plugin"), CASES)
def test_a_gpu_alone_sees(build_dir, emulated, tiny_vlm, tmp_path, name, plugin):
    room = 2048 if name == "mistral3" else 512  # Its template has a long system prompt.

    def logits(backend, **more):
        settings = {
            "backends.prefer": backend,
            "kv_type": "f32",
            "context": room,
            "cache_tokens": room,
        }
        settings["max_image_tokens"] = {"gemma3": 49, "idefics3": 48}.get(name, 12)
        return run_chat(build_dir, tmp_path, tiny_vlm(name), CHAT, **settings, **more)["logits"]

    env = emulated(plugin, memory_mib=400)
    on_gpu = logits(plugin, env=env)
    assert_exact_gate(on_gpu, logits("reference"))
    assert_same_bits(logits(plugin, env=env, step_rows=17), on_gpu, "chunks of 17")
