"""What each format's own packer wrote is converted to exactly the values that it was given."""

import subprocess

import numpy as np
import pytest
from support.quantizers import Awq, Compressed, Fp8, Gptq, save_tensors

TALL = (2112, 256)  # More rows than are transposed at once.
RAGGED = (160, 320)  # Two and a half groups or blocks of 128.
PLAIN = (96, 384)


def integers(bits, strategy, **more):
    return {"num_bits": bits, "type": "int", "strategy": strategy} | more


def floats(strategy, bits=8, **more):
    return {"num_bits": bits, "type": "float", "strategy": strategy} | more


def packed(bits, strategy, *, act_order=False, **more):
    return Compressed("pack-quantized", integers(bits, strategy, **more), act_order=act_order)


def microscaled(name, bits):
    return Compressed(name, floats("group", bits, group_size=32, scale_dtype="torch.uint8"))


CASES = {
    "awq-4": (Awq(4, 128), TALL),
    "awq-4-group-32": (Awq(4, 32), PLAIN),
    "awq-4-row": (Awq(4, -1), (96, 100)),
    "awq-8": (Awq(8, 64), TALL),
    "awq-8-interleaved": (Awq(8, 64, interleaved_bytes=True), PLAIN),
    "gptq-4": (Gptq(4, 128), TALL),
    "gptq-4-ragged": (Gptq(4, 128), RAGGED),
    "gptq-4-row": (Gptq(4, -1), PLAIN),
    "gptq-4-act-order": (Gptq(4, 128, act_order=True), RAGGED),
    "gptq-4-v1-zero": (Gptq(4, 16, zeros_by="GPTQModel v1"), PLAIN),
    "gptq-4-v2": (Gptq(4, 32, zeros_by="GPTQModel v2", scale_type="bfloat16"), PLAIN),
    "gptq-8": (Gptq(8, 64, scale_type="float32"), TALL),
    "gptq-8-act-order": (Gptq(8, 32, act_order=True), PLAIN),
    "gptq-8-v1-zero": (Gptq(8, 16, zeros_by="GPTQModel v1"), PLAIN),
    "gptq-8-v2": (Gptq(8, 16, zeros_by="GPTQModel v2"), PLAIN),
    "fp8-tensor": (Fp8("tensor", scale_name="weight_scale"), (35, 100)),
    "fp8-tensor-inv": (Fp8("tensor", "bfloat16"), PLAIN),
    "fp8-channel": (Fp8("channel", scale_name="weight_scale"), PLAIN),
    "fp8-block": (Fp8(), TALL),
    "fp8-block-ragged": (Fp8(scale_type="bfloat16"), RAGGED),
    "fp8-block-e8m0": (Fp8((32, 64), "float8_e8m0fnu"), PLAIN),
    "int4-group": (packed(4, "group", group_size=128), PLAIN),
    "int4-group-zeros": (packed(4, "group", group_size=32, symmetric=False), (2115, 256)),
    "int4-act-order": (packed(4, "group", group_size=32, symmetric=False, act_order=True), PLAIN),
    "int4-channel": (packed(4, "channel", symmetric=False), (35, 100)),
    "int4-tensor": (packed(4, "tensor", symmetric=False), PLAIN),
    "int4-in-bytes": (Compressed("int-quantized", integers(4, "group", group_size=64)), PLAIN),
    "int8-packed": (packed(8, "group", group_size=64, symmetric=False), (35, 128)),
    "int8-packed-channel": (packed(8, "channel"), (35, 101)),
    "int8-channel": (Compressed("int-quantized", integers(8, "channel")), PLAIN),
    "int8-tensor": (Compressed("naive-quantized", integers(8, "tensor", symmetric=False)), PLAIN),
    "float8-tensor": (Compressed("float-quantized", floats("tensor"), "float32"), PLAIN),
    "float8-channel": (Compressed("float-quantized", floats("channel"), "float16"), PLAIN),
    "float8-group": (Compressed("naive-quantized", floats("group", group_size=32)), PLAIN),
    "float8-block": (
        Compressed("float-quantized", floats("block", block_structure=[128, 128])),
        RAGGED,
    ),
    "mxfp8": (microscaled("mxfp8-quantized", 8), PLAIN),
    "mxfp4": (microscaled("mxfp4-pack-quantized", 4), PLAIN),
}


def random_matrix(shape):
    import torch

    return torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 0.3


@pytest.fixture
def decode(build_dir, tmp_path):
    """The values of a module's one matrix, as the reference backend decodes them."""

    def output_of(program, *arguments, data=None):
        command = [build_dir / "tests/bin" / program, *arguments]
        result = subprocess.run(command, input=data, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    def run(parts, config):
        tensors = {f"module.{part}": tensor for part, tensor in parts.items()}
        save_tensors(tmp_path, tensors, {"quantization_config": config})
        layout, order, rows = output_of("quantized_driver", tmp_path).split(b"\n", 2)
        layout = layout.decode().split()
        decoded = output_of("decode_driver", "reference", "packed", *layout, data=rows)
        values = np.frombuffer(decoded, np.float32).reshape(-1, int(layout[1]))
        return values[:, np.argsort(list(map(int, order.split())))] if order else values

    return run


@pytest.mark.parametrize("case", CASES)
def test_conversion_is_lossless(decode, case):
    quantizer, shape = CASES[case]
    parts, values = quantizer(random_matrix(shape))
    assert len(values.unique()) > 8
    np.testing.assert_array_equal(decode(parts, quantizer.config), values.numpy())


def test_only_the_config_tells_the_versions_of_gptq_apart(decode):
    quantizer = Gptq(4, -1, zeros_by="GPTQModel v2")
    parts, values = quantizer(random_matrix(PLAIN))
    as_v1 = decode(parts, quantizer.config | {"checkpoint_format": "gptq"})
    steps = (values.numpy() - as_v1) / parts["scales"].float().numpy().T
    assert np.median(steps) == 1


@pytest.mark.parametrize("module", [Gptq(8, 64), Gptq(4, 128), Gptq(4, -1)], ids=str)
def test_a_module_may_have_its_own_bits_and_group(decode, module):
    parts, values = module(random_matrix(RAGGED))
    own = {"bits": module.bits, "group_size": module.group}
    config = Gptq(4, 32).config | {"dynamic": {"+:module": own}}
    np.testing.assert_array_equal(decode(parts, config), values.numpy())


def test_gpt_oss_experts_decode_as_in_transformers(decode):
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    generator = torch.Generator().manual_seed(0)
    blocks = torch.randint(256, (3, 70, 5, 16), generator=generator, dtype=torch.uint8)
    scales = torch.randint(100, 140, (3, 70, 5), generator=generator, dtype=torch.uint8)
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).transpose(1, 2)
    parts = {"down_proj_blocks": blocks, "down_proj_scales": scales}
    actual = decode(parts, {"quant_method": "mxfp4"})
    np.testing.assert_array_equal(actual.reshape(expected.shape), expected.numpy())
