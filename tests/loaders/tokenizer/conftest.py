import json
import subprocess

import pytest


@pytest.fixture(scope="session")
def drive(build_dir):
    """Loads a model's text assets and returns the driver's answer, or with `fails` its error."""

    def run(model, texts=(), replies=(), fails=False):
        raw = [text.encode() if isinstance(text, str) else text for text in texts]
        result = subprocess.run(
            [build_dir / "tests" / "bin" / "tokenizer_driver", model],
            input=json.dumps({"texts": [text.hex() for text in raw], "replies": list(replies)}),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
        )
        assert result.returncode == int(fails), result.stderr
        return result.stderr if fails else json.loads(result.stdout)

    return run
