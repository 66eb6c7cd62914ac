"""Times a model that sees, from the bytes of an image to the first token; or its encoder's memory.

Each request has an image of its own, so that no cache serves it.
"""

import argparse
import importlib
import io
import itertools
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image
from support.pictures import clutter, data_url, encoded
from support.server import Server, wait_until

from benchmarks.machine import BUILD, cpu_field, physical_cores
from benchmarks.rounds import Entrant, run_rounds

TARGET = 1.3
QUESTION = {"type": "text", "text": "What is this?"}

# Takes the bytes of a JPEG, and gives the length of its prompt once it has the first token.
Reader = Callable[[bytes], int]


def over_http(url: str) -> Reader:
    def read(image: bytes) -> int:
        part = {"type": "image_url", "image_url": {"url": data_url(image, "image/jpeg")}}
        body = {"messages": [{"role": "user", "content": [part, QUESTION]}], "max_tokens": 1}
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{url}/v1/chat/completions", json.dumps(body).encode(), headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return int(json.load(reply)["usage"]["prompt_tokens"])

    return read


def with_transformers(folder: Path, dtype: str, threads: int) -> Reader:
    import torch

    library: Any = importlib.import_module("transformers")  # Its loaders have no types.
    torch.set_num_threads(threads)
    model = library.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype).eval()
    processor = library.AutoProcessor.from_pretrained(folder)
    messages = [{"role": "user", "content": [{"type": "image"}, QUESTION]}]

    def read(image: bytes) -> int:
        text = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(text=text, images=[Image.open(io.BytesIO(image))], return_tensors="pt")
        with torch.inference_mode():
            model.generate(**inputs.to(model.dtype), max_new_tokens=1, do_sample=False)
        return int(inputs["input_ids"].shape[1])

    return read


@contextmanager
def llama_server(command: str, threads: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = f"exec {command} --port {port} --threads {threads}"
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(line, shell=True, stdout=log, stderr=log)
        try:
            wait_until(
                lambda: process.poll() is not None or b"listening" in Path(log.name).read_bytes()
            )
            if process.returncode is not None:
                raise SystemExit(f"{command} failed:\n{Path(log.name).read_text()[-2000:]}")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()


def compare_speed(options: argparse.Namespace) -> None:
    width, height = options.size
    seeds = itertools.count()
    lengths: dict[str, int] = {}

    def entrant(name: str, read: Reader) -> Entrant:
        def run(_parts: object) -> dict[str, float]:
            image = encoded(clutter(width, height, next(seeds)), "JPEG")
            start = time.perf_counter()
            lengths[name] = read(image)
            return {"images/s": 1 / (time.perf_counter() - start)}

        return run

    with ExitStack() as servers:
        ours = Server(BUILD, options.gguf or options.model, "--threads", options.threads)
        readers = {"Tenon": over_http(servers.enter_context(ours).url)}
        for dtype in options.transformers:
            readers[f"transformers {dtype}"] = with_transformers(
                options.model, dtype, options.threads
            )
        for name, _, command in (peer.partition("=") for peer in options.llama_server):
            readers[name] = over_http(servers.enter_context(llama_server(command, options.threads)))
        for read in readers.values():  # A warm-up, on few tiles.
            read(encoded(clutter(400, 20), "JPEG"))
        entrants = {name: entrant(name, read) for name, read in readers.items()}
        [samples] = run_rounds(entrants, ["images/s"], options.rounds, every_round=False).values()

    print("| Engine | Prompt tokens | Seconds (range) |\n|---|--:|--:|")
    for name, rates in samples.items():
        spread = f"{1 / max(rates):.1f} to {1 / min(rates):.1f}"
        print(f"| {name} | {lengths[name]:,} | {1 / median(rates):.1f} ({spread}) |")
    own, *peers = map(median, samples.values())
    if peers:
        print(
            f"\nTenon is {own / max(peers):.2f} times as fast as the best; the target is {TARGET}"
        )


def measure_memory(options: argparse.Namespace) -> None:
    print("| Image | Prompt tokens | Encoder, MiB | Rise of the peak, MiB |\n|---|--:|--:|--:|")
    for side in options.sides:
        with Server(BUILD, options.model, "--context", options.context) as server:

            def peak(pid: int = server.pid) -> float:
                status = Path(f"/proc/{pid}/status").read_text()
                return int(status.split("VmHWM:")[1].split()[0]) / 1024

            before = peak()
            tokens = over_http(server.url)(encoded(clutter(*side), "JPEG"))
            counted = server.status()["models"][0]["loaded"]["encoder_bytes"] / 2**20
            print(f"| {side[0]} × {side[1]} | {tokens:,} | {counted:.1f} | {peak() - before:.1f} |")


def extent(text: str) -> tuple[int, int]:
    width, height = text.split("x")
    return int(width), int(height)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    speed = commands.add_parser("speed")
    speed.set_defaults(run=compare_speed)
    speed.add_argument("model", type=Path, help="a Hugging Face folder")
    speed.add_argument("--gguf", type=Path, help="for Tenon, in place of the folder")
    speed.add_argument("--size", type=extent, default=(640, 480), metavar="WxH")
    speed.add_argument("--rounds", type=int, default=3)
    speed.add_argument("--threads", type=int, default=physical_cores())
    speed.add_argument("--transformers", nargs="*", default=["float32", "bfloat16"])
    speed.add_argument("--llama-server", action="append", default=[], metavar="NAME=COMMAND")
    memory = commands.add_parser("memory")
    memory.set_defaults(run=measure_memory)
    memory.add_argument("model", type=Path, help="one whose patches grow with the image")
    memory.add_argument("sides", type=extent, nargs="+", metavar="WxH")
    memory.add_argument("--context", type=int, default=8192)
    options = parser.parse_args()
    print(f"{cpu_field('model name')}\n")
    options.run(options)


if __name__ == "__main__":
    main()
