"""Every encoding decodes exactly as the gguf package decodes it, through each plugin's packing."""

import subprocess

import numpy as np
import pytest

ENCODINGS = ["F32", "F16", "BF16", "Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


@pytest.mark.parametrize("backend", ["reference", "cpu-avx2"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_random_bytes_decode_to_the_same_bits(build_dir, backend, encoding):
    import gguf

    kind = gguf.GGMLQuantizationType[encoding]
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rows, columns = 203, 1280 if block_weights > 1 else 1283
    shape = (rows, columns // block_weights * block_bytes)
    encoded = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(encoded, kind).reshape(rows, columns)

    command = [build_dir / "tests/bin/decode_driver", backend, encoding, str(columns)]
    result = subprocess.run(command, input=encoded.tobytes(), capture_output=True, check=True)
    decoded = np.frombuffer(result.stdout, np.float32).reshape(rows, columns)

    numbers = ~np.isnan(expected)
    assert numbers.mean() > 0.9
    assert np.isnan(decoded[~numbers]).all()
    np.testing.assert_array_equal(
        decoded[numbers].view(np.uint32), expected[numbers].view(np.uint32)
    )
