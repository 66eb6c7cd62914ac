"""Chat templates as models publish them, from the copies in the `trl` package."""

import functools
import sys
from pathlib import Path

PUBLISHED = Path(sys.prefix) / "packers/trl/chat_templates"
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def published(name):
    return (PUBLISHED / f"{name}.jinja").read_text(encoding="utf-8")


@functools.cache
def _tokenizer():
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **SPECIAL_TOKENS)


def render_with_transformers(
    template, messages, tools=None, add_generation_prompt=True, **variables
):
    """Returns the text, or raises."""
    return _tokenizer().apply_chat_template(
        messages,
        tools=tools,
        chat_template=template,
        add_generation_prompt=add_generation_prompt,
        tokenize=False,
        **variables,
    )
