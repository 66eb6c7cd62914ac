"""The CPU plugin is as close to the reference as llama.cpp is, on files that the latter made."""

import pytest

pytestmark = pytest.mark.full

SAME_MODEL_LIMIT = 0.05


@pytest.fixture(scope="module", params=[("real_model", "smollm"), ("gpt2_model", "gpt-2")], ids=min)
def f16_file(request, tmp_path_factory):
    from support.gguf_writer import write_gguf

    fixture, pre_tokenizer = request.param
    path = tmp_path_factory.mktemp(fixture) / "F16.gguf"
    yield write_gguf(request.getfixturevalue(fixture), path, "F16", pre_tokenizer=pre_tokenizer)
    path.unlink()


def test_the_reference_and_llama_cpp_run_the_same_model(build_dir, f16_file):
    """If they did not, any ratio would look good. Only F16 can tell: on a quantized file, rounding
    the activations alone takes both engines far from the reference on GPT-2."""
    from benchmarks.accuracy import measure_accuracy

    result = measure_accuracy(build_dir / "bin" / "tenon", f16_file, tokens=64)
    assert result.llama_cpp_kl < SAME_MODEL_LIMIT


@pytest.mark.parametrize("mix", ["Q4_K_M", "Q8_0"])
def test_speed_is_not_bought_with_accuracy(build_dir, f16_file, mix, tmp_path):
    from benchmarks import llama_peer
    from benchmarks.accuracy import measure_accuracy

    file = tmp_path / f"{mix}.gguf"
    llama_peer.start()
    llama_peer.quantize(f16_file, file, mix)

    result = measure_accuracy(build_dir / "bin" / "tenon", file)

    print(f"{result}, ratio {result.ratio:.2f}")
    assert result.passes, result
