import os
import subprocess

import pytest


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command in an empty folder and returns its output. Any failure fails the test."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    def run(*command, env=None, timeout=600):
        result = subprocess.run(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "LD_LIBRARY_PATH": "", **(env or {})},
            cwd=elsewhere,
            timeout=timeout,
        )
        assert result.returncode == 0, f"{command}:\n{result.stdout}\n{result.stderr}"
        return result.stdout

    return run


@pytest.fixture(scope="module")
def assert_runs_main_job(run, real_model):
    """Checks that a `tenon` answers a question, given the model's name on the hub."""

    def check(program):
        question = "What is the capital of France?"
        model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        assert "Paris" in run(program, "run", model, question, "--temperature=0", "--max-tokens=16")

    return check
