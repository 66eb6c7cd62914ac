import itertools
from contextlib import ExitStack

import pytest
from support.server import Server, wait_until
from support.tiny_model_folder import write_tiny_model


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


@pytest.fixture(scope="session")
def scripted(build_dir, tmp_path_factory):
    """Writes a model whose tokens are bytes, and whose reply to any chat is `script`."""
    root = tmp_path_factory.mktemp("scripted")
    numbers = itertools.count()

    def write(script="abc", repeats=False, name="tiny"):
        parent = root / str(next(numbers))
        parent.mkdir()
        return write_tiny_model(build_dir, parent / name, 1, script, repeats)

    return write


class Gate:
    """Controls gated_plugin.cpp, which a server uses if it is given `flags`. `work` is "step" or
    "load"."""

    def __init__(self, build_dir, folder):
        self.folder = folder
        config = folder / "gate.toml"
        config.write_text(
            f'plugins.paths = ["{build_dir}/tests/plugins/gated"]\n'
            f'backends.options.gated.folder = "{folder}"\n'
        )
        self.flags = ["--config", config, "--backend", "gated"]

    def hold(self, work="step"):
        (self.folder / f"hold-{work}").touch()

    def wait_until_holding(self, work="step"):
        wait_until((self.folder / f"holding-{work}").exists)

    def fail(self, work="step"):
        (self.folder / f"fail-{work}").touch()

    def open(self):
        for file in [*self.folder.glob("fail-*"), *self.folder.glob("hold-*")]:
            file.unlink()


@pytest.fixture
def gate(build_dir, tmp_path, serve):
    """It asks for `serve` so as to open before the servers are stopped."""
    gate = Gate(build_dir, tmp_path)
    yield gate
    gate.open()
