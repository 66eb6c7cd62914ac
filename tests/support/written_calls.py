"""What a model's own template writes for a call, as transformers renders it."""

import json
from dataclasses import dataclass
from pathlib import Path

from support.arguments import as_json_schema
from support.families import FAMILIES, template_text
from support.schemas import validate
from support.templates import render_with_transformers


@dataclass(frozen=True)
class Syntax:
    family: str  # For its tokenizer.
    template: str | Path
    begins: str
    ends: str
    takes_strings: bool = False  # As a call's arguments.
    unescaped_quote: str = ""  # It puts this around a Python string, and escapes nothing in it.

    @property
    def source(self):
        is_file = isinstance(self.template, Path)
        return self.template.read_text() if is_file else template_text(self.template)

    @property
    def end_token(self):
        return FAMILIES[self.family].control.split()[0]

    def _render(self, arguments):
        call = {"id": "functions.f:0" if self.family == "kimi" else "a1b2c3d4e", "type": "function"}
        if self.takes_strings:
            arguments = json.dumps(arguments, ensure_ascii=False)
        if quote := self.unescaped_quote:
            escapes = str.maketrans({"\\": "\\\\", quote: f"\\{quote}", "\n": "\\n", "\r": "\\r"})
            arguments = {
                key: value.translate(escapes) if isinstance(value, str) else value
                for key, value in arguments.items()
            }
        call["function"] = {"name": "f", "arguments": arguments}
        messages = [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": "", "tool_calls": [call]},
        ]
        return render_with_transformers(self.source, messages, add_generation_prompt=False)

    def write(self, arguments):
        """The call of `f`. An empty one shows where it stands, whatever its values hold."""
        empty, whole = self._render({}), self._render(arguments)
        after = len(empty) - empty.rindex(self.ends) - len(self.ends)
        return whole[empty.rindex(self.begins) : len(whole) - after]

    def check_reading(self, schema, arguments, reading):
        """It must be equal, or else be valid and written as the same text."""
        if json.dumps(reading, sort_keys=True) != json.dumps(arguments, sort_keys=True):
            assert self.write(reading) == self.write(arguments), (reading, arguments)
        validate(reading, as_json_schema(schema))


TAGS = ("<tool_call>", "</tool_call>")
GEMMA = ("<|tool_call>", "<tool_call|>")
DEEPSEEK = ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
SYNTAXES = {
    "hermes": Syntax("qwen3", "qwen3", *TAGS),
    "xml": Syntax("qwen3_5", "qwen3_6", *TAGS),
    "xml_with_python_keywords": Syntax("qwen3_coder", "qwen3_coder", *TAGS),
    "xml_with_python_containers": Syntax("qwen3_coder", "qwen3_coder_v2", *TAGS),
    "llama": Syntax("llama3", "llama3_1", '{"name"', "}"),
    "mistral_list": Syntax("mistral_listed", "listed", "[TOOL_CALLS]", "]"),
    "mistral_names": Syntax("mistral_named", "mistral_medium_3_5_v2", "[TOOL_CALLS]", "}"),
    "gemma": Syntax("gemma4", "gemma4_v5", *GEMMA),
    "first_gemma": Syntax("gemma4", "gemma4", *GEMMA),
    "harmony": Syntax("gpt_oss", "gptoss", " to=functions", "}"),
    "glm": Syntax("glm", "glm4_7", *TAGS),
    "glm_with_line_ends": Syntax("glm", "glm4moe", *TAGS),
    "minimax": Syntax("minimax", "invoked", "<minimax:tool_call>", "</minimax:tool_call>"),
    "muse": Syntax("muse", "muse_glimmer_v2", " to=f", "</atem:function_calls>"),
    "pythonic": Syntax("lfm2", "lfm2_2_5_v4", "<|tool_call_start|>", "<|tool_call_end|>"),
    "deepseek": Syntax("deepseek_v3_1", "deepseekv3_v5", *DEEPSEEK, takes_strings=True),
    "deepseek_fenced": Syntax("deepseek_v3", "deepseekv3_v4", *DEEPSEEK, takes_strings=True),
    "dsml": Syntax("dsml", "deepseekv4_1_flash", "<｜DSML｜ calls>", "</｜DSML｜ calls>"),
    "kimi": Syntax("kimi", "sectioned", "<|tool_calls_section_begin|>", "section_end|>"),
    "inkling": Syntax("inkling", "inkling", "f<|content_invoke", "<|end_message|>"),
}
