import json
import shutil

import pytest
from support.tiny_models import make_tiny

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def _add_tokenizer(folder):
    """One token for each byte, then <s>, which opens every text, <end> and <pad>."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: id for id, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "<end>", "<pad>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 256)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "<end>", "tokenizer_class": "TokenizersBackend"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """A tiny model gains nothing from more, and they would wait on each other on a busy machine."""
    monkeypatch.setenv("TENON_THREADS", "1")


@pytest.fixture(scope="session")
def program(build_dir):
    return build_dir / "bin" / "tenon"


@pytest.fixture(scope="session")
def bare_model(tmp_path_factory):
    """Weights alone."""
    return make_tiny(tmp_path_factory.mktemp("bare"), "llama", bos_token_id=256, eos_token_id=257)


@pytest.fixture(scope="session")
def base_model(bare_model, tmp_path_factory):
    """With a tokenizer."""
    folder = shutil.copytree(bare_model, tmp_path_factory.mktemp("base") / "model")
    _add_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def chat_model(base_model, tmp_path_factory):
    """With a chat template too."""
    folder = shutil.copytree(base_model, tmp_path_factory.mktemp("chat") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="session")
def letters_only():
    """Flags that ban every token but a to z, so that a reply is plain text and never ends."""
    letters = range(ord("a") - ord("!"), ord("z") - ord("!") + 1)
    return [f"--logit-bias={token}=-inf" for token in range(259) if token not in letters]
