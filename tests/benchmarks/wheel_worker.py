"""Runs a peer that comes from PyPI, in that peer's environment.

  wheel_worker.py ENGINE convert FORMAT CONFIG FOLDER    writes random weights in its own format
  wheel_worker.py ENGINE serve FORMAT FOLDER THREADS     answers "PROMPT REPLY" with two times

The times are seconds to the first token, and from there to the last.
"""

import importlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# From a prompt and the length of the reply.
Timer = Callable[[list[int], int], tuple[float, float]]


def _write_checkpoint(config: str, folder: Path) -> None:
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    with torch.device("meta"):
        model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**json.loads(config)))
    model = model.to(torch.bfloat16).to_empty(device="cpu")
    model.tie_weights()
    pool = torch.randn(160_001, generator=torch.Generator().manual_seed(0)).bfloat16() * 0.02
    # Each begins elsewhere, since a converter stores equal matrices once.
    for index, weight in enumerate(model.parameters()):
        values = pool.roll(index * 257).repeat(weight.numel() // len(pool) + 1)[: weight.numel()]
        weight.data.copy_(values.view_as(weight) + (weight.dim() == 1))
    model.save_pretrained(folder)
    tokenizers = importlib.import_module("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="a").save_pretrained(
        folder
    )


def _convert_for_openvino(kind: str, source: Path, folder: Path) -> None:
    command = [str(Path(sys.executable).with_name("optimum-cli")), "export", "openvino"]
    command += ["--model", str(source), "--task", "text-generation-with-past"]
    command += ["--disable-convert-tokenizer", str(folder)]
    int4 = ["--weight-format", "int4", "--sym", "--group-size", "128", "--ratio", "1"]
    subprocess.run(command + (int4 if kind == "int4" else []), check=True)


def _convert_for_onnx(kind: str, source: Path, folder: Path) -> None:
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", kind]
    command += ["-i", str(source), "-o", str(folder), "-c", str(source / "cache")]
    options = ["accuracy_level=4", "prune_lm_head=true", "shared_embeddings=true", "hf_token=false"]
    subprocess.run([*command, "--extra_options", *options], check=True)


def _openvino(kind: str, folder: Path, threads: int) -> Timer:
    openvino, genai, numpy = map(importlib.import_module, ("openvino", "openvino_genai", "numpy"))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if kind == "int4":
        settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 128
    pipeline = genai.LLMPipeline(folder, "CPU", **settings)

    def run(prompt: list[int], reply: int) -> tuple[float, float]:
        ids = openvino.Tensor(numpy.array([prompt], numpy.int64))
        config = genai.GenerationConfig(max_new_tokens=reply, ignore_eos=True)
        metrics = pipeline.generate(ids, config).perf_metrics
        return metrics.get_ttft().mean / 1000, metrics.get_tpot().mean / 1000 * (reply - 1)

    return run


def _onnx(_kind: str, folder: Path, threads: int) -> Timer:
    genai = importlib.import_module("onnxruntime_genai")
    config = genai.Config(str(folder))
    session = {"intra_op_num_threads": threads}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
    model = genai.Model(config)

    def run(prompt: list[int], reply: int) -> tuple[float, float]:
        length = len(prompt) + reply
        options = genai.GeneratorParams(model)
        options.set_search_options(max_length=length, min_length=length, do_sample=False)
        generator = genai.Generator(model, options)
        start = time.perf_counter()
        generator.append_tokens(prompt)
        generator.generate_next_token()
        first = time.perf_counter()
        for _ in range(reply - 1):
            generator.generate_next_token()
        return first - start, time.perf_counter() - first

    return run


ENGINES = {
    "openvino": (_convert_for_openvino, _openvino),
    "onnxruntime": (_convert_for_onnx, _onnx),
}


def main() -> None:
    engine, command, kind, *rest = sys.argv[1:]
    convert, load = ENGINES[engine]
    if command == "convert":
        config, folder = rest
        with tempfile.TemporaryDirectory(dir=Path(folder).parent) as source:
            _write_checkpoint(config, Path(source))
            convert(kind, Path(source), Path(folder))
        return
    run = load(kind, Path(rest[0]), int(rest[1]))
    for line in sys.stdin:
        prompt, reply = map(int, line.split())
        print("times", *run(random.choices(range(1, 4096), k=prompt), reply), flush=True)


if __name__ == "__main__":
    main()
