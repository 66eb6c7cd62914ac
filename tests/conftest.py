"""Fixtures that every Python test shares."""

import functools
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.server import Server

ROOT = Path(__file__).resolve().parent.parent
USER_ENVIRONMENT = dict(os.environ)  # Before `isolated_user` changes it.


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("TENON_TEST_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated_user(tmp_path_factory):
    """Hides the user's own settings, plugins and GPUs, but keeps their downloaded models."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        for name in list(os.environ):
            if name.startswith("TENON_") and not name.startswith("TENON_TEST_"):
                patch.delenv(name)
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("HIP_VISIBLE_DEVICES", "-1")
        patch.setenv("TENON_PLUGIN_TUNE", "false")  # Else the plugin would depend on a timing.
        for kind in ("CACHE", "CONFIG", "DATA"):
            patch.setenv(f"XDG_{kind}_HOME", str(tmp_path_factory.mktemp(kind.lower())))
        yield


@pytest.fixture(scope="session")
def tenon(build_dir):
    """Runs the command line, and fails the test unless it exits with `expect`, if that is given."""

    def run(*args, expect=0, stdin="", env=None, cwd=None, timeout=600):
        result = subprocess.run(
            [build_dir / "bin" / "tenon", *map(str, args)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, **(env or {})},
            cwd=cwd,
            timeout=timeout,
        )
        assert expect in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        return result

    return run


def _download(repo):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "model.safetensors", "merges.txt"]
    return Path(snapshot_download(repo, allow_patterns=patterns, ignore_patterns=["[!1]*/*"]))


@pytest.fixture(scope="session")
def real_model():
    """The folder of SmolLM2-135M-Instruct."""
    return _download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def real_weights(real_model):
    """The same, for a server that computes with it. Its tests are marked `heavy`."""
    return real_model


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_weights" in item.fixturenames:
            item.add_marker("heavy")


@pytest.fixture(scope="session")
def gpt2_model():
    """The folder of GPT-2, whose rows divide by 256."""
    return _download("openai-community/gpt2")


@pytest.fixture(scope="session")
def embedding_model():
    """The folder of all-MiniLM-L6-v2, a BERT."""
    return _download("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def reranker():
    """The folder of ms-marco-MiniLM-L6-v2, a BERT cross-encoder."""
    return _download("cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def download():
    """Gives the folder of a repository."""
    return _download


@pytest.fixture(scope="session")
def real_vlm():
    """The folder of SmolVLM-256M-Instruct."""
    return _download("HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.fixture(scope="session")
def tiny_vlm(tmp_path_factory):
    """The folder of a tiny model that sees. Tests share it, so must not change it."""
    from support.tiny_vlms import make_tiny_vlm

    return functools.cache(lambda name: make_tiny_vlm(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="session")
def llama_cpp_source():
    """The folder of llama.cpp's sources, with its converters. It is fetched once, and kept."""
    script = ROOT / "scripts" / "llama-cpp-source.sh"
    found = subprocess.run([script], stdout=subprocess.PIPE, env=USER_ENVIRONMENT, check=True)
    return Path(os.fsdecode(found.stdout).strip())


# A test may be skipped only for want of one of these, which scripts/test.sh cannot provide.
OPTIONAL = ("TENON_TEST_", "systemd", "/dev/full", "this CPU", "user namespaces")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Any other skip would hide a broken set-up, so it fails."""
    report = yield
    if report.skipped and not any(cause in str(report.longrepr) for cause in OPTIONAL):
        report.outcome = "failed"
        report.longrepr = f"skipped, though nothing optional is missing: {report.longrepr}"
    return report


def _launcher(build_dir):
    with ExitStack() as servers:

        def start(*args, env=None, **options):
            env = {"TENON_THREADS": "1", **(env or {})}
            return servers.enter_context(Server(build_dir, *args, env=env, **options))

        yield start


@pytest.fixture
def serve(build_dir):
    """Starts a Server on one thread. After the test it is stopped, and must exit with 0."""
    yield from _launcher(build_dir)


@pytest.fixture(scope="module")
def serve_for_module(build_dir):
    """The same, for a fixture that a file's tests share."""
    yield from _launcher(build_dir)
