import os
import subprocess

import pytest
from support.fake_hub import FakeHub


@pytest.fixture
def hub():
    with FakeHub() as hub:
        yield hub


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "hf" / "hub"


@pytest.fixture
def start(build_dir, hub, cache, tmp_path):
    """Starts the driver against the fake hub, with none of the user's own settings or tokens."""

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
        environment |= {"HOME": tmp_path / "home", "HF_HOME": cache.parent, "HF_ENDPOINT": hub.url}
        return subprocess.Popen(
            [build_dir / "tests/bin/hub_driver", *map(str, arguments)],
            env={name: str(value) for name, value in (environment | variables).items()},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return run


def _finish(process):
    try:
        return process.communicate(timeout=120)
    finally:
        process.kill()


@pytest.fixture
def resolve(start, tmp_path):
    """Gives the path that a name resolves to."""

    def run(*arguments, **variables):
        process = start(*arguments, **variables)
        output, errors = _finish(process)
        assert process.returncode == 0, errors
        return tmp_path / output.strip()

    return run


@pytest.fixture
def refusal(start):
    """Gives the message with which resolving a name fails."""

    def run(*arguments, status=1, **variables):
        process = start(*arguments, **variables)
        errors = _finish(process)[1]
        assert process.returncode == status, errors
        return errors[errors.index("error: ") :]

    return run
