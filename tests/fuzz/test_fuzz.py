"""Each parser, on its seeds and on changes to them. docs/development.md says how to fuzz more."""

import os
import random
import subprocess

import pytest
from fuzz.seeds import SOURCES, write_seeds

SECONDS = os.environ.get("TENON_TEST_FUZZ_SECONDS", "10")


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return write_seeds(tmp_path_factory.mktemp("seeds"))


def mutated(data, rng):
    data = bytearray(data)
    at, other = rng.randrange(len(data)), rng.randrange(len(data))
    edge = rng.choice([b"\0", b"\xff\xff\xff\x7f", b"0", b"-1", b"99999999999", b'"', b"null"])
    length = rng.choice([1, 4, 8, 40])
    data[at : at + length] = rng.choice([b"", edge.ljust(length), data[other : other + length]])
    return data


def fuzz(build_dir, target, *arguments, cwd):
    command = [build_dir / "tests/bin/fuzz", f"--target={target}", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=cwd)
    assert result.returncode == 0, result.stderr[-6000:]
    return result.stderr


@pytest.mark.parametrize("target", SOURCES)
def test_the_seeds_get_past_the_parser(build_dir, seeds, tmp_path, target):
    """Otherwise only its first checks would be tried. Some of the templates are mistakes."""
    log = fuzz(build_dir, target, "--verbose", *(seeds / target).iterdir(), cwd=tmp_path)
    verdicts = ["\naccepted\n" in run for run in log.split("Running: ")[1:]]
    assert sum(verdicts) >= len(verdicts) * (0.6 if target == "jinja" else 1) > 0, log


@pytest.mark.parametrize("target", SOURCES)
def test_seeded_changes(build_dir, seeds, tmp_path, target):
    rng = random.Random(target)
    inputs = [path.read_bytes() for path in sorted((seeds / target).iterdir())]
    inputs += [mutated(rng.choice(inputs), rng) for _ in range(300)]
    for index, data in enumerate(inputs):
        (tmp_path / str(index)).write_bytes(data)
    log = fuzz(build_dir, target, *map(str, range(len(inputs))), cwd=tmp_path)
    assert log.count("Running: ") == len(inputs)


@pytest.mark.libfuzzer
@pytest.mark.parametrize("target", SOURCES)
def test_guided_changes(build_dir, seeds, tmp_path, target):
    flags = [f"-max_total_time={SECONDS}", "-timeout=60", "-max_len=65536", "-rss_limit_mb=4096"]
    flags += [f"--words={seeds / target}.words", "-len_control=100"]
    assert "\nDone " in fuzz(build_dir, target, *flags, tmp_path, seeds / target, cwd=tmp_path)
