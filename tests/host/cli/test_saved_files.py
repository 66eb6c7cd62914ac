"""Files as editors save them give what clean ones give, or a message that names the cause."""

import json
import shutil

import pytest
from support.adapters import make_adapter
from support.importance import read_gguf

TEXT = "Première ligne.\n\nThe second line is longer than the first.\n"
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "both": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.fixture
def save(tmp_path):
    def write(data, name="café notes.txt"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
class TestTheSameResult:
    def test_a_config_file(self, tenon, base_model, save, form):
        config = save(form('# réglages\ncontext = 96\n\n[backends]\nprefer = ["reference"]\n'))
        report = json.loads(tenon("explain", base_model, "--json", "--config", config).stdout)
        assert (report["context"], report["devices"][0]["name"]) == (96, "reference")

    def test_a_prompt(self, tenon, chat_model, letters_only, form):
        def reply(prompt):
            flags = ["--temperature=0", "--max-tokens=30", *letters_only]
            return tenon("run", chat_model, *flags, stdin=prompt).stdout

        assert reply(form(TEXT).decode()) == reply(TEXT) != reply(TEXT.replace("\n", "\r", 1))

    def test_a_text_to_score(self, tenon, base_model, save, form):
        def score(data):
            return tenon("perplexity", base_model, "--file", save(data), "--json").stdout

        assert score(form(TEXT)) == score(TEXT.encode())

    def test_a_calibration_text(self, tenon, base_model, save, form, tmp_path):
        def sums(data):
            tenon("imatrix", base_model, "--file", save(data), "--out", tmp_path / "out é.gguf")
            return {k: v[0].tobytes() for k, v in read_gguf(tmp_path / "out é.gguf").items()}

        assert sums(form(TEXT)) == sums(TEXT.encode())

    def test_a_schema(self, tenon, chat_model, save, form):
        schema = save(form('{\n  "const": "é"\n}\n'))
        assert tenon("run", chat_model, "hi", "--json-schema", schema).stdout == '"é"\n'

    def test_a_models_own_files(self, tenon, chat_model, letters_only, form, tmp_path):
        def reply(write):
            for name, text in texts.items():
                (copy / name).write_bytes(write(text))
            return tenon(
                "run", copy, "hi", "--temperature=0", "--max-tokens=30", *letters_only
            ).stdout

        copy = shutil.copytree(chat_model, tmp_path / "mon modèle")
        texts = {path.name: path.read_text() for path in copy.glob("*.json")}
        texts["chat_template.jinja"] = "{% for m in messages %}\n{{ m.content }}\n{% endfor %}\nA:"
        assert reply(form) == reply(str.encode)


def test_cr_ends_a_line_only_in_a_text_without_lf(tenon, base_model, save):
    def score(text):
        return tenon("perplexity", base_model, "--file", save(text.encode()), "--json").stdout

    assert score(TEXT.replace("\n", "\r")) == score(TEXT) != score(TEXT.replace("\n", "\r", 1))


@pytest.mark.parametrize("flag", ["--config", "--file"])
def test_utf16_is_named(tenon, base_model, save, flag):
    files = {"--config": "/dev/null", "--file": save(b"some text", "clean")}
    files[flag] = save("threads = 1".encode("utf-16"))
    flags = [word for pair in files.items() for word in pair]
    error = tenon("perplexity", base_model, *flags, expect=1).stderr
    assert "café notes.txt is in UTF-16; save it as UTF-8" in error


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("cp1252", "is not UTF-8: line 2 has the byte 0xe8"),
        ("utf-16-le", "has a NUL byte on line 2"),
    ],
)
def test_another_encoding_is_named_with_its_line(tenon, base_model, save, encoding, cause):
    text = save(f"\n{TEXT}".encode(encoding))
    for flag in ("--json-schema", "--config"):
        assert f"notes.txt {cause}" in tenon("run", base_model, "hi", flag, text, expect=1).stderr
    assert cause in tenon("perplexity", base_model, "--file", text, expect=1).stderr
    assert cause in tenon("tokenize", base_model, "--file", text).stderr


def test_tokenize_says_that_it_keeps_a_byte_order_mark(tenon, base_model, save):
    result = tenon("tokenize", base_model, "--file", save("a".encode("utf-8-sig")), "--no-special")
    assert len(json.loads(result.stdout)) == 4 and "byte order mark" in result.stderr


def test_paths_may_hold_accents_spaces_and_commas(tenon, base_model, tmp_path):
    adapter = make_adapter(base_model, tmp_path / "essai 1, ré=8")
    model, pin = tmp_path / "mon modèle, v2.gguf", tmp_path / "empreinte, é.pin"
    tenon("quantize", base_model, model, "--type", "Q8_0")
    tenon("pin", model, "--lora", adapter, "--out", pin)
    assert "lora" in tenon("explain", model, "--lora", adapter, "--require-pin", pin).stdout
