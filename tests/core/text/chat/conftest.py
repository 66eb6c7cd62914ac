"""Two renderers with one signature: ours and that of transformers."""

import json
import subprocess

import pytest
from support.templates import SPECIAL_TOKENS, render_with_transformers


@pytest.fixture(scope="session")
def ours(build_dir):
    """Returns the driver's reply: "text" and "plain", or "error"."""
    program = build_dir / "tests" / "bin" / "render_chat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([program], **pipes) as driver:

        def render(template, messages, tools=None, add_generation_prompt=True, **variables):
            request = {
                "template": template,
                "special_tokens": SPECIAL_TOKENS,
                "messages": json.dumps(messages),
                "tools": "" if tools is None else json.dumps(tools),
                "variables": json.dumps(variables),
                "add_generation_prompt": add_generation_prompt,
            }
            print(json.dumps(request), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield render
    assert driver.returncode == 0


@pytest.fixture(scope="session")
def theirs():
    return render_with_transformers
