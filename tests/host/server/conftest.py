import functools
import itertools

import anthropic
import openai
import pytest
from support.families import FAMILIES, write_family_model
from support.server import wait_until
from support.tiny_model_folder import write_tiny_model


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


@pytest.fixture(scope="session")
def orders(tmp_path_factory):
    """Where the gated and the scripted plugin are told what to do. The path is among their options,
    and so in the key of the probe's cache. With one path, each is probed once."""
    return tmp_path_factory.mktemp("orders")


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

    def slow(self, seconds):
        (self.folder / "slow-step").write_text(str(round(1000 * seconds)))

    def open(self):
        for order in ("slow", "fail", "hold"):
            for file in self.folder.glob(f"{order}-*"):
                file.unlink()


@pytest.fixture
def gate(build_dir, orders, serve):
    """It asks for `serve` so as to open before the servers are stopped."""
    for file in orders.glob("holding-*"):
        file.unlink()
    gate = Gate(build_dir, orders)
    yield gate
    gate.open()


class Actor:
    """A server whose model is of a family, and says what it is told to (scripted_plugin.cpp)."""

    def __init__(self, start, build_dir, folder, orders, name, real_model):
        self.family = FAMILIES[name]
        self.tokenizer = write_family_model(folder / "actor", self.family, real_model)
        self.script = orders / "script"
        config = folder / "actor.toml"
        config.write_text(
            f'plugins.paths = ["{build_dir}/tests/plugins/scripted"]\n'
            f'backends.options.scripted.file = "{self.script}"\n'
        )
        self.flags = [folder / "actor", "--config", config, "--backend", "scripted"]
        self.server = start(*self.flags)
        client = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
        self.openai = openai.OpenAI(base_url=f"{self.server.url}/v1", **client)
        self.anthropic = anthropic.Anthropic(base_url=self.server.url, **client)

    def will_say(self, text):
        end = self.family.control.split()[0]
        self.script.write_text(" ".join(map(str, self.tokenizer.encode(text + end).ids)))

    def will_reply(self, reasoning="Hm.", *, calls=(), answer=""):
        thought = (self.family.reasoning or "").format(reasoning)
        self.will_say(
            thought + (self.family.calls(calls) if calls else self.family.answer.format(answer))
        )


@pytest.fixture
def make_actor(serve, build_dir, tmp_path, orders, real_model):
    """Gives an Actor of the test's own, whose server gets further flags and options."""

    def make(name, *flags, **options):
        def start(*given):
            return serve(*given, *flags, **options)

        return Actor(start, build_dir, tmp_path, orders, name, real_model)

    return make


@pytest.fixture(scope="module")
def actors(serve_for_module, build_dir, tmp_path_factory, orders, real_model):
    """Gives the Actor of a family."""
    return functools.cache(
        lambda name: Actor(
            serve_for_module, build_dir, tmp_path_factory.mktemp(name), orders, name, real_model
        )
    )
