import functools
import json
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest
from support.families import FAMILIES, write_family_model
from support.templates import SPECIAL_TOKENS

# Of the token that is read, where some 49,000 others have 0.
LOGITS = {"unsure": 10, "sure": 25, "certain": 50}


@dataclass
class Reply:
    parts: list  # Each has its kind, its text, and the index of the token that gave it.
    banned_at: int | None
    is_cut_short: bool = False

    def joined(self, kind):
        return "".join(text for own, text, _ in self.parts if own == kind)

    @property
    def text(self):
        return self.joined(0)

    @property
    def reasoning(self):
        return self.joined(1)

    @property
    def calls(self):
        calls = []
        for kind, text, _ in self.parts:
            if kind == 2:
                calls.append([text, ""])
            elif kind == 3:
                calls[-1][1] += text
        return [(name, json.loads(arguments)) for name, arguments in calls]


class Driver:
    """Talks to chat_driver.cpp, which has a family's tokenizer."""

    def __init__(self, process, tokenizer):
        self.process, self.tokenizer = process, tokenizer

    def _ask(self, template, tools, **fields):
        request = {"template": template, "tools": json.dumps(tools) if tools else "", **fields}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer

    def prompt(self, template, messages, tools=None, continues=False, **variables):
        texts = {"messages": json.dumps(messages), "variables": json.dumps(variables)}
        return self._ask(template, tools, continues=continues, **texts)["prompt"]

    def read(self, template, tokens, tools=None, tool_name="", belief="certain"):
        fields = {"tokens": tokens, "tool_name": tool_name, "logit": LOGITS[belief]}
        return Reply(**self._ask(template, tools, **fields))


@pytest.fixture(scope="module")
def drivers(build_dir, real_model, tmp_path_factory):
    """Gives the Driver of a family. The tags in `as_text` are no control tokens."""
    with ExitStack() as processes:

        @functools.cache
        def start(name, as_text=""):
            family = FAMILIES[name]
            control = " ".join(tag for tag in family.control.split() if tag not in as_text.split())
            family = replace(family, control=control, markers=f"{family.markers} {as_text}")
            folder = tmp_path_factory.mktemp(name) / "model"
            tokenizer = write_family_model(folder, family, real_model)
            if "</s>" in control:
                (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
            process = subprocess.Popen([build_dir / "tests/bin/chat_driver", folder], **pipes)
            return Driver(processes.enter_context(process), tokenizer)

        yield start
