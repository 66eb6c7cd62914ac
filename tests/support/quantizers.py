"""Quantized safetensors, packed by the libraries that define each format.

A quantizer has the `config` to put under `quantization_config`. Given a float matrix, it returns
the tensors that stand for it, by the last part of their names, and the f32 matrix that they define.
"""

import ast
import functools
import json
import math
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np


@functools.cache
def _definitions(file, *names):
    """Runs the named definitions of a packer's file, without the imports of its GPU kernels."""
    import torch
    import transformers

    folder = Path(sys.prefix) / "packers"
    tree = ast.parse((folder / file).read_text(encoding="utf-8"))
    if names:
        tree.body = [node for node in tree.body if getattr(node, "name", None) in names]
    scope = {"math": math, "np": np, "torch": torch, "nn": torch.nn, "transformers": transformers}
    scope |= {"BaseQuantLinear": object, "QuantizeConfig": object, "log": Mock()}
    scope |= {"get_best_device": lambda: "cpu", "_autogptq_cuda_available": False}
    scope |= {"autogptq_cuda_64": None, "autogptq_cuda_256": None}
    exec(compile(tree, file, "exec"), scope)
    return SimpleNamespace(**scope)


def _gptqmodel_packing():
    return _definitions("gptqmodel/quantization/awq/utils/packing_utils.py")


def _linear(weight):
    import torch

    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    linear.weight = torch.nn.Parameter(weight, requires_grad=False)
    return linear


def _round(weight, bits, groups, scale_type, least_zero=0):
    """Codes, zero points, scales, and the values that they define. `groups` is by column.

    Zero points are spread over their whole range, so that one that is misplaced shows.
    """
    import torch

    top = 2**bits - 1
    shape = (len(weight), int(groups.max()) + 1)
    generator = torch.Generator().manual_seed(weight.numel())
    zeros = torch.randint(least_zero, top + 1, shape, generator=generator)
    scales = (torch.rand(shape, generator=generator) + 0.5) * 4 * weight.std() / top
    scales = scales.to(getattr(torch, scale_type)).float()
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, top)
    return codes.int(), zeros.int(), scales, (codes - zeros[:, groups]) * scales[:, groups]


def _groups(columns, size, shuffled=False):
    import torch

    generator = torch.Generator().manual_seed(columns)
    places = torch.randperm(columns, generator=generator) if shuffled else torch.arange(columns)
    return places // (columns if size == -1 else size)


@dataclass
class Awq:
    """By AutoAWQ for 4 bits. It has no 8, so those are by GPTQModel."""

    bits: int = 4
    group: int = 32
    interleaved_bytes: bool = False  # As vLLM reads 8 bits.

    @property
    def config(self):
        config = {"quant_method": "awq", "bits": self.bits, "group_size": self.group}
        if self.bits == 8 and not self.interleaved_bytes:
            return config | {"format": "gemm", "meta": {"quantizer": ["gptqmodel:7.7.0"]}}
        return config | {"version": "GEMM", "zero_point": True}

    def __call__(self, weight):
        group = weight.shape[1] if self.group == -1 else self.group
        groups = _groups(weight.shape[1], group)
        codes, zeros, scales, values = _round(weight, self.bits, groups, "float16")
        if self.bits == 4:
            gemm = _definitions("awq/modules/linear/gemm.py", "WQLinear_GEMM").WQLinear_GEMM
            packed = gemm.from_linear(_linear(values), 4, group, scales=scales.T, zeros=zeros.T)
            return packed.state_dict(), values
        packing = _gptqmodel_packing()
        if self.interleaved_bytes:
            words = [packing.pack_awq_columns(x.T, 8, order=[0, 2, 1, 3]) for x in (codes, zeros)]
        else:
            words = packing.pack_awq(codes.T, zeros.T, 8)
        return {"qweight": words[0], "qzeros": words[1], "scales": scales.T.half()}, values


@dataclass
class Gptq:
    """By AutoGPTQ, which cannot store a zero point of 0. GPTQModel can, in both versions."""

    bits: int = 4
    group: int = 32
    act_order: bool = False
    zeros_by: str = "AutoGPTQ"  # Or "GPTQModel v1", or "GPTQModel v2".
    scale_type: str = "float16"

    @property
    def config(self):
        config = {"quant_method": "gptq", "bits": self.bits, "group_size": self.group}
        config |= {"desc_act": self.act_order, "sym": False}
        return config | ({"checkpoint_format": "gptq_v2"} if self.zeros_by.endswith("v2") else {})

    def __call__(self, weight):
        import torch

        rows, columns = weight.shape
        groups = _groups(columns, self.group, self.act_order)
        least_zero = int(self.zeros_by == "AutoGPTQ")
        _, zeros, scales, values = _round(weight, self.bits, groups, self.scale_type, least_zero)
        file = "auto_gptq/nn_modules/qlinear/qlinear_cuda.py"
        packed = _definitions(file, "QuantLinear").QuantLinear(
            self.bits, self.group, columns, rows, bias=False
        )
        packed.pack(_linear(values), scales, zeros.clone(), groups.int())
        packed.scales = packed.scales.to(getattr(torch, self.scale_type))
        if self.zeros_by != "AutoGPTQ":
            packed.qzeros = _gptqmodel_packing().pack_awq_columns(zeros.T, self.bits).int()
        if self.zeros_by == "GPTQModel v1":
            name = "convert_gptq_v2_to_v1_format_module"
            to_v1 = getattr(_definitions("gptqmodel/utils/model.py", name), name)
            packed.qzero_format = lambda format: None  # GPTQModel's own modules keep a note of it.
            to_v1(packed, SimpleNamespace(bits=self.bits, pack_dtype=torch.int32))
        return packed.state_dict(), values


@dataclass
class Fp8:
    """By torch's E4M3."""

    block: tuple[int, int] | str = (128, 128)  # Or "tensor", or "channel".
    scale_type: str = "float32"
    scale_name: str = "weight_scale_inv"

    @property
    def config(self):
        if self.block == "channel":
            return {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}
        size = None if self.block == "tensor" else self.block
        return {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": size}

    def __call__(self, weight):
        import torch

        rows, columns = weight.shape
        sizes = {"tensor": (rows, columns), "channel": (1, columns)}.get(self.block, self.block)
        peaks = torch.nn.functional.max_pool2d(weight.abs()[None], sizes, ceil_mode=True)[0]
        scales = (peaks / 200).to(getattr(torch, self.scale_type))
        spread = scales.float()[torch.arange(rows) // sizes[0]][:, _groups(columns, sizes[1])]
        codes = (weight / spread).to(torch.float8_e4m3fn)
        stored = scales.reshape(()) if self.block == "tensor" else scales
        return {"weight": codes, self.scale_name: stored}, codes.float() * spread


@dataclass
class Compressed:
    """By compressed-tensors, which also decodes it. `weights` are its QuantizationArgs."""

    format: str
    weights: dict = field(default_factory=dict)
    scale_type: str = "bfloat16"
    act_order: bool = False

    @property
    def scheme(self):
        from compressed_tensors.quantization import QuantizationScheme

        return QuantizationScheme(targets=["Linear"], weights=self.weights)

    @property
    def config(self):
        from compressed_tensors.quantization import QuantizationConfig

        groups = {"group_0": self.scheme}
        config = QuantizationConfig(config_groups=groups, format=self.format, ignore=["lm_head"])
        return json.loads(json.dumps(config.model_dump()))

    def parameters(self, weight):
        """The scales and zero points that the library chooses."""
        import torch
        from compressed_tensors.quantization.utils import calculate_qparams

        args = self.scheme.weights
        sizes = {
            "tensor": weight.shape,
            "channel": (1, weight.shape[1]),
            "group": (1, args.group_size),
            "block": args.block_structure,
        }[args.strategy]
        most, least = (
            sign * torch.nn.functional.max_pool2d(sign * weight[None], sizes, ceil_mode=True)[0]
            for sign in (1, -1)
        )
        scale, zero = calculate_qparams(least, most, args)
        if args.strategy == "tensor":
            scale, zero = scale.reshape(1), zero.reshape(1)
        scale = scale.to(getattr(torch, self.scale_type)).float()
        return {"weight_scale": scale, "weight_zero_point": zero}

    def __call__(self, weight):
        import torch
        from compressed_tensors.compressors import BaseCompressor

        compressor = BaseCompressor.get_value_from_registry(self.format)
        parts = compressor.compress({"weight": weight} | self.parameters(weight), self.scheme)
        values = compressor.decompress(parts, self.scheme)["weight"].float()
        if parts["weight_scale"].is_floating_point():
            parts["weight_scale"] = parts["weight_scale"].to(getattr(torch, self.scale_type))
        return self._reordered(parts, values) if self.act_order else (parts, values)

    def _reordered(self, parts, values):
        """The library no longer writes `weight_g_idx`, so this shuffles the columns it wrote."""
        from compressed_tensors.compressors.pack_quantized import helpers

        args = self.scheme.weights
        places = _groups(values.shape[1], 1, shuffled=True)
        codes = helpers.unpack_from_int32(parts["weight_packed"], args.num_bits, values.shape)
        parts["weight_packed"] = helpers.pack_to_int32(codes[:, places], args.num_bits)
        return parts | {"weight_g_idx": (places // args.group_size).int()}, values[:, places]


@dataclass
class Nvfp4:
    """By compressed-tensors. ModelOpt stores the same codes and scales, and the inverse factor."""

    as_modelopt: bool = False

    @property
    def packer(self):
        weights = {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16}
        return Compressed("nvfp4-pack-quantized", weights | {"scale_dtype": "torch.float8_e4m3fn"})

    @property
    def config(self):
        of_modelopt = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
        return of_modelopt if self.as_modelopt else self.packer.config

    def __call__(self, weight):
        import torch
        from compressed_tensors.compressors import BaseCompressor
        from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
        from compressed_tensors.quantization import dequantize
        from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

        if weight.shape[1] % 64:
            return {"weight": weight}, weight
        scheme = self.packer.scheme
        factor = generate_gparam(weight.min(), weight.max())
        least, most = weight.unflatten(1, (-1, 16)).aminmax(dim=2)
        scale, _ = calculate_qparams(least, most, scheme.weights, factor)
        state = {"weight": weight, "weight_scale": scale, "weight_global_scale": factor}
        parts = BaseCompressor.get_value_from_registry(self.packer.format).compress(state, scheme)
        # The library's own `decompress` rounds to BF16.
        codes = unpack_fp4_from_uint8(parts["weight_packed"], *weight.shape, dtype=torch.float32)
        scale = parts["weight_scale"].float()
        values = dequantize(codes, scale, args=scheme.weights, global_scale=factor)
        if self.as_modelopt:
            parts["weight"] = parts.pop("weight_packed")
            parts["weight_scale_2"] = 1 / parts.pop("weight_global_scale").reshape(())
            parts["input_scale"] = torch.tensor(0.5)
        return parts, values


def save_tensors(folder, tensors, config):
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def is_projection(name):
    return name.endswith("_proj.weight")


def quantize_model(source, folder, quantizer, chosen=is_projection):
    """Returns a quantized copy of a one-file checkpoint, and an f32 one with the same values."""
    from safetensors.torch import load_file

    packed, dense = {}, {}
    for name, tensor in load_file(source / "model.safetensors").items():
        if chosen(name):
            parts, dense[name] = quantizer(tensor.float())
            packed |= {name.removesuffix("weight") + part: value for part, value in parts.items()}
        else:
            packed[name] = dense[name] = tensor
    config = json.loads((source / "config.json").read_text())
    shutil.copytree(source, folder / "packed", ignore=shutil.ignore_patterns("*.safetensors"))
    return (
        save_tensors(folder / "packed", packed, config | {"quantization_config": quantizer.config}),
        save_tensors(folder / "dense", dense, config),
    )


def quantize_gpt_oss(source, folder):
    """The same for gpt-oss, whose experts alone are quantized, to MXFP4."""
    import torch
    from safetensors.torch import load_file
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    quantizer = Compressed(
        "mxfp4-pack-quantized",
        {"num_bits": 4, "type": "float", "group_size": 32, "scale_dtype": "torch.uint8"},
    )
    dense = load_file(source / "model.safetensors")
    packed = dict(dense)
    for name in [name for name in dense if name.endswith(("gate_up_proj", "down_proj"))]:
        stack = packed.pop(name).transpose(1, 2)
        parts, _ = quantizer(stack.flatten(0, 1))
        blocks = packed[f"{name}_blocks"] = parts["weight_packed"].view(*stack.shape[:2], -1, 16)
        scales = packed[f"{name}_scales"] = parts["weight_scale"].view(blocks.shape[:3])
        dense[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    config = json.loads((source / "config.json").read_text())
    settings = {"quantization_config": {"quant_method": "mxfp4"}}
    return (
        save_tensors(folder / "packed", packed, config | settings),
        save_tensors(folder / "dense", dense, config),
    )
