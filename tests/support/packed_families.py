"""DeepSeek V4 and Inkling as they are published: quantized, and under their makers' names.

Each function returns the packed folder, and an f32 one with the same values.
"""

import json
import re

import torch
from safetensors.torch import load_file
from support.quantizers import save_tensors

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def _exponents(weight, block, largest):
    """For each block, the least power of two that brings it within `largest`, and its spread."""
    peaks = torch.nn.functional.max_pool2d(weight.abs()[None], block, ceil_mode=True)[0]
    exponents = torch.log2(peaks / largest).ceil()
    spread = exponents.exp2().repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    return (exponents + 127).to(torch.uint8), spread[: weight.shape[0], : weight.shape[1]]


def _fp8(weight, block):
    exponents, spread = _exponents(weight, block, 448)
    codes = (weight / spread).to(torch.float8_e4m3fn)
    return codes, exponents, codes.float() * spread


def _e2m1(scaled):
    """The codes, two to a byte, and their values."""
    magnitudes = (scaled.abs()[..., None] - E2M1).abs().argmin(-1)
    codes = (magnitudes + 8 * (scaled < 0)).to(torch.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4, E2M1[magnitudes] * scaled.sign()


def _published_v4_name(name):
    name = name.removeprefix("model.").replace("embed_tokens", "embed")
    return name.replace("hc_head.hc_", "hc_head_").replace(".attn.norm.", ".attn.kv_norm.")


def pack_deepseek_v4(source, folder):
    """Experts in MXFP4, and most other matrices in FP8, each with exponents as `scale`."""
    dense, packed = load_file(source / "model.safetensors"), {}
    for name, weight in list(dense.items()):
        stored = _published_v4_name(name)
        if ".ffn.experts." in name:
            exponents, spread = _exponents(weight, (1, 32), 6)
            codes, values = _e2m1(weight / spread)
            packed[stored], dense[name] = codes.view(torch.int8), values * spread
        elif re.search(r"(\.attn\.w\w+|wq_b|shared_experts\.w\d)\.weight$", name):
            packed[stored], exponents, dense[name] = _fp8(weight, (128, 128))
        else:
            packed[stored] = weight
            continue
        packed[stored.replace(".weight", ".scale")] = exponents.view(torch.float8_e8m0fnu)
    config = json.loads((source / "config.json").read_text())
    method = {"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0"}
    method |= {"activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    published = {"architectures": ["DeepseekV4ForCausalLM"], "expert_dtype": "fp4"}
    return (
        save_tensors(
            folder / "packed", packed, config | published | {"quantization_config": method}
        ),
        save_tensors(folder / "dense", dense, config),
    )


def _nvfp4_stack(stack):
    denominator = torch.tensor([6.0 * 448])
    amax = stack.abs().amax((1, 2))
    factors = (amax / denominator)[:, None, None]
    peaks = (stack / factors).unflatten(2, (-1, 16)).abs().amax(3)
    scales = (peaks / 6).to(torch.float8_e4m3fn)
    spread = scales.float().repeat_interleave(16, 2) * factors
    codes, values = _e2m1(stack / spread)
    parts = {"": codes, "_scale": scales, "_amax": amax, "_outer_scale_denominator": denominator}
    return parts, values * spread


def _mxfp8_stack(stack):
    codes, scales, values = (
        x.unflatten(0, stack.shape[:2]) for x in _fp8(stack.flatten(0, 1), (1, 32))
    )
    return {"": codes, "_scale": scales}, values


def pack_inkling(source, folder, scheme):
    """The stacks of experts, in "nvfp4" or "mxfp8"."""
    dense = load_file(source / "model.safetensors")
    packed = dict(dense)
    stacks = [name for name in dense if name.endswith(("w13_weight", "w2_weight"))]
    for name in stacks:
        parts, dense[name] = (_nvfp4_stack if scheme == "nvfp4" else _mxfp8_stack)(dense[name])
        packed |= {name + ending: part for ending, part in parts.items()}
    config = json.loads((source / "config.json").read_text())
    maker = "Inkling2Loop" if "loop_config" in config else "Inkling2"
    save_tensors(folder / "packed", packed, config | {"architectures": [f"{maker}ForCausalLM"]})
    settings = {"weight_transform": f"{scheme}_nearest", "weight_scale_format": "amax_denominator"}
    groups = [{"tensors": stacks} | settings]
    (folder / "packed/hf_quant_config.json").write_text(
        json.dumps({"model": {"parameter_groups": groups}})
    )
    return folder / "packed", save_tensors(folder / "dense", dense, config)
