"""Checks that speed was not bought with accuracy, on one GGUF file.

Prints, as JSON, the mean KL divergence of Tenon's default backend and of llama.cpp from the
reference plugin with an F32 cache. Fails unless Tenon's is at most 1.1 times llama.cpp's, or under
1e-5.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import llama_peer
from benchmarks.machine import BUILD, CACHE, output_of, physical_cores

TEXT = Path("/usr/share/common-licenses/GPL-3")
TOKENS = 2048
WINDOW = 1024  # GPT-2's whole context.
RATIO_LIMIT = 1.1
NEGLIGIBLE = 1e-5

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class Accuracy:
    tokens: int
    tenon_kl: float
    llama_cpp_kl: float

    @property
    def ratio(self) -> float:
        return self.tenon_kl / self.llama_cpp_kl

    @property
    def passes(self) -> bool:
        return self.tenon_kl < NEGLIGIBLE or self.ratio <= RATIO_LIMIT


def _log_softmax(logits: Logits) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - float(logits.max())
    return np.asarray(shifted - np.log(np.exp(shifted).sum()), np.float64)


def total_divergence(reference: Logits, other: Logits) -> float:
    """KL(reference || other) in nats, summed over the rows."""
    total = 0.0
    for expected, actual in zip(reference, other, strict=True):
        log_p, log_q = _log_softmax(expected), _log_softmax(actual)
        total += float((np.exp(log_p) * (log_p - log_q)).sum())
    return total


def _write_logits(program: Path, file: Path, ids: list[int], out: Path, *flags: str) -> None:
    output_of(program, "logits", file, "--ids", ",".join(map(str, ids)), "--out", out, *flags)


def _default_logits(program: Path, file: Path, ids: list[int]) -> Logits:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        _write_logits(program, file, ids, out)
        return np.asarray(np.load(out), np.float32)


def _reference_logits(program: Path, file: Path, ids: list[int], cache: Path) -> Logits:
    """These take minutes, so they are kept under a hash of all that they depend on."""
    libraries = program.parent.parent / "lib"
    digest = hashlib.sha256(json.dumps(ids).encode())
    for source in (
        file,
        libraries / "libtenon.so",
        libraries / "tenon/plugins/libtenon-reference.so",
    ):
        with source.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    out = cache / f"reference-{digest.hexdigest()[:32]}.npy"
    if not out.exists():
        cache.mkdir(parents=True, exist_ok=True)
        _write_logits(program, file, ids, out, "--backend", "reference", "--kv-type", "f32")
    return np.asarray(np.load(out, mmap_mode="r"), np.float32)


def measure_accuracy(
    program: Path, file: Path, *, text: Path = TEXT, tokens: int = TOKENS, cache: Path = CACHE
) -> Accuracy:
    """Over the first `tokens` of the text, in windows that each start from an empty cache."""
    ids = json.loads(output_of(program, "tokenize", file, "--file", text))[:tokens]
    if len(ids) < tokens:
        raise SystemExit(f"{text} has only {len(ids)} tokens, and {tokens} are needed")
    llama_peer.start()
    ours = theirs = 0.0
    with closing(llama_peer.Model(file, physical_cores())) as peer:
        for start in range(0, tokens, WINDOW):
            window = ids[start : start + WINDOW]
            reference = _reference_logits(program, file, window, cache)
            ours += total_divergence(reference, _default_logits(program, file, window))
            theirs += total_divergence(reference, peer.logits(window))
    return Accuracy(tokens, ours / tokens, theirs / tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path)
    add("--text", type=Path, default=TEXT, help=f"default: {TEXT}")
    add("--tokens", type=int, default=TOKENS, help=f"the rule asks for at least {TOKENS}")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="keeps the reference's logits")
    add("--build", type=Path, default=BUILD, metavar="DIR", help="Tenon's build folder")
    args = parser.parse_args()
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    result = measure_accuracy(
        args.build / "bin" / "tenon",
        args.file,
        text=args.text,
        tokens=args.tokens,
        cache=args.cache,
    )
    print(json.dumps(asdict(result) | {"ratio": result.ratio, "passes": result.passes}))
    sys.exit(0 if result.passes else 1)


if __name__ == "__main__":
    main()
