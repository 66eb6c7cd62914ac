"""Every encoding decodes exactly as an outside decoder has it, through each plugin's packing."""

import subprocess

import numpy as np
import pytest

GGUF_TYPES = [
    *("F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
]


@pytest.fixture
def assert_decodes(build_dir):
    def check(encoded, expected, encoding, *grouping):
        numbers = ~np.isnan(expected)
        assert numbers.mean() > 0.9
        for route in ["reference packed", "cpu-avx2 packed", "cpu-avx2 mapped"]:
            arguments = [*route.split(), encoding, expected.shape[1], *grouping]
            command = [build_dir / "tests/bin/decode_driver", *map(str, arguments)]
            run = subprocess.run(command, input=encoded.tobytes(), capture_output=True, check=True)
            decoded = np.frombuffer(run.stdout, np.float32).reshape(expected.shape)
            assert np.isnan(decoded[~numbers]).all(), route
            np.testing.assert_array_equal(
                decoded[numbers].view(np.uint32), expected[numbers].view(np.uint32), route
            )

    return check


@pytest.mark.parametrize("encoding", GGUF_TYPES)
def test_random_bytes_decode_as_in_the_gguf_package(assert_decodes, encoding):
    import gguf

    kind = gguf.GGMLQuantizationType[encoding]
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rows, columns = 203, 1280 if block_weights > 1 else 1283
    shape = (rows, columns // block_weights * block_bytes)
    encoded = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(encoded, kind).reshape(rows, columns)
    assert_decodes(encoded, expected, encoding)


@pytest.mark.parametrize("scale_type", ["f32", "f16", "bf16"])
def test_every_fp8_code_decodes_as_in_torch(assert_decodes, scale_type):
    import torch

    rows, columns, group = 37, 256, 96
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[scale_type]
    codes = torch.arange(rows * columns).to(torch.uint8).reshape(rows, columns)
    scales = torch.randn(rows, 3, generator=torch.Generator().manual_seed(0)).to(dtype)
    by_column = scales.float().repeat_interleave(group, dim=1)[:, :columns]
    expected = codes.view(torch.float8_e4m3fn).float() * by_column
    encoded = torch.cat([codes, scales.view(torch.uint8)], dim=1)
    assert_decodes(encoded.numpy(), expected.numpy(), "fp8", group, scale_type)
