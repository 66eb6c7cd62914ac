"""Each setting of generation_config.json or GGUF is honoured, or is an error that names it."""

import json
import shutil
import subprocess

import pytest
from support.gguf_writer import write_gguf
from support.protocol import error_of

COMPLETIONS = "/v1/completions"
SUPPRESS = "tokenizer.ggml.suppress_tokens"
PROMPT = [256, 70, 71]


@pytest.fixture
def configured(chat_model, tmp_path):
    def make(settings, source=chat_model):
        folder = shutil.copytree(source, tmp_path / "model", dirs_exist_ok=True)
        (folder / "generation_config.json").write_text(json.dumps(settings))
        return folder

    return make


def their_tokens(folder):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    reply = model.generate(torch.tensor([PROMPT]), max_new_tokens=12, do_sample=False)
    return reply[0, len(PROMPT) :].tolist()


@pytest.mark.parametrize("key", ["suppress_tokens", "bad_words_ids"])
def test_banned_tokens_are_as_in_transformers(tenon, configured, tmp_path, key):
    from transformers import AutoTokenizer

    # Every token but a to z, so that the text shows each token of the reply.
    banned = [token for token in range(259) if not 64 <= token < 90]
    settings = {key: banned if key == "suppress_tokens" else [[token] for token in banned]}
    folder = configured(settings)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    expected = tokenizer.decode(their_tokens(folder)) + "\n"
    tenon("quantize", folder, "--type", "F32", "--out", tmp_path / "m.gguf")
    flags = [tokenizer.decode(PROMPT[1:]), "--raw", "--max-tokens=12", "--kv-type=f32"]
    for model in (folder, tmp_path / "m.gguf"):
        assert tenon("run", model, *flags, "--temperature=0").stdout == expected
        drawn = tenon("run", model, *flags, "--temperature=5", "--logit-bias=0=100").stdout.strip()
        assert len(drawn) == 12 and drawn.isalpha()


def test_suppressed_tokens_without_a_tokenizer(serve, tenon, configured, bare_model, tmp_path):
    folder = configured({"suppress_tokens": [7, 10**6]}, bare_model)
    tenon("quantize", folder, "--type", "F32", "--out", tmp_path / "ours.gguf")
    theirs = write_gguf(
        folder, tmp_path / "theirs.gguf", edit_writer=lambda w: w.add_array(SUPPRESS, [7])
    )
    server = serve(f"a={folder}", f"b={tmp_path / 'ours.gguf'}", f"c={theirs}")
    for model in "abc":

        def logprob(bias, model=model):
            request = {"model": model, "prompt": PROMPT, "max_tokens": 1, "logprobs": 0}
            reply = server.post(COMPLETIONS, request | {"logit_bias": bias}).json()
            return reply["choices"][0]["logprobs"]["token_logprobs"]

        assert logprob({7: 100, 8: 50}) == logprob({8: 100}) != logprob({9: 100})


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 4},
        {"no_repeat_ngram_size": 3},
        {"begin_suppress_tokens": [3]},
        {"bad_words_ids": [[3, 4]]},
        {"min_length": 50},
    ],
)
def test_a_step_that_the_sampler_lacks_is_named(tenon, configured, tmp_path, settings):
    [key] = settings
    folder = configured(settings)
    assert key in tenon("run", folder, "hi", "--temperature=0", expect=1).stderr
    assert key in tenon("quantize", folder, "--out", tmp_path / "m.gguf", expect=1).stderr
    assert key in json.loads(tenon("inspect", folder, "--json").stdout)["load_error"]
    tenon("logits", folder, "--ids", 1, "--out", tmp_path / "logits.npy")


def test_a_missing_filter_matters_only_to_a_draw(tenon, configured):
    run = ["run", configured({"typical_p": 0.5}), "hi", "--max-tokens=1"]
    assert "typical_p" in tenon(*run, expect=1).stderr
    tenon(*run, "--temperature=0")


def test_settings_at_the_values_that_do_nothing(tenon, configured):
    from transformers import GenerationConfig

    defaults = GenerationConfig().to_dict() | GenerationConfig._get_default_generation_params()
    tenon("run", configured(defaults), "hi", "--max-tokens=1", "--temperature=1")


def test_a_stop_string_that_is_a_token_ends_the_reply(tenon, configured):
    run = ["hi", "--logit-bias=258=100", "--max-tokens=3"]
    assert "cut off" in tenon("run", configured({}), *run).stderr
    assert "cut off" not in tenon("run", configured({"stop_strings": "<pad>"}), *run).stderr


def test_a_min_length_that_any_prompt_reaches(tenon, configured):
    tenon("run", configured({"min_length": 1}), "hi", "--max-tokens=1")


def test_a_stop_string_of_several_tokens_ends_the_reply(tenon, serve, configured, tmp_path):
    folder = configured({"stop_strings": ["User:", "aaa"]})
    tenon("quantize", folder, "--type", "F32", "--out", tmp_path / "m.gguf")
    server = serve(f"a={folder}", f"b={tmp_path / 'm.gguf'}")
    for model in "ab":

        def reply(model=model, **fields):
            request = {"model": model, "prompt": "hi", "max_tokens": 6, "logit_bias": {64: 100}}
            body = server.post(COMPLETIONS, request | fields).json()
            [choice] = body["choices"]
            return choice["text"], choice["finish_reason"], body["usage"]["completion_tokens"]

        assert reply() == reply(stop="b") == ("", "stop", 3)
        assert reply(stop="aa") == ("", "stop", 2)
        assert reply(max_tokens=2) == ("aa", "length", 2)
        assert reply(ignore_eos=True) == ("aaaaaa", "length", 6)


def test_the_advice_for_a_cached_model_works(tenon, configured, tmp_path):
    blobs = configured({"num_beams": 4})
    snapshot = tmp_path / "snapshots/commit"
    snapshot.mkdir(parents=True)
    for blob in blobs.iterdir():
        (snapshot / blob.name).symlink_to(blob)
    command = tenon("run", snapshot, "hi", expect=1).stderr.split("`")[1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    (tmp_path / "my-model/generation_config.json").write_text("{}")
    tenon("run", tmp_path / "my-model", "hi", "--max-tokens=1")
    assert "num_beams" in (snapshot / "generation_config.json").read_text()


def test_an_old_folder_has_the_settings_in_its_config(tenon, configured):
    folder = configured({})
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text()) | {"suppress_tokens": [64]}
    (folder / "config.json").write_text(json.dumps(config))
    flags = ["--logit-bias=64=200", "--logit-bias=65=100", "--max-tokens=2"]
    assert tenon("run", folder, "hi", *flags).stdout == "bb\n"


def test_quantizing_keeps_the_template_for_tools(tenon, configured, tmp_path):
    from gguf import GGUFReader

    folder = configured({})
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("tools")
    tenon("quantize", folder, "--out", tmp_path / "m.gguf")
    fields = GGUFReader(tmp_path / "m.gguf").fields
    assert fields["tokenizer.chat_template.tool_use"].contents() == "tools"
    assert fields["tokenizer.chat_templates"].contents() == ["tool_use"]


def test_a_sampler_of_llama_cpp_is_named(tenon, chat_model, tmp_path):
    key = "general.sampling.mirostat"
    file = write_gguf(chat_model, tmp_path / "m.gguf", edit_writer=lambda w: w.add_int32(key, 2))
    assert key in tenon("serve", file, "--port", 0, expect=1).stderr


def test_a_tokenizer_that_is_lacking_is_named_everywhere(tenon, serve, configured):
    folder = configured({})
    description = json.loads((folder / "tokenizer.json").read_text())
    description["model"]["type"] = "WordLevel"
    (folder / "tokenizer.json").write_text(json.dumps(description))
    cause = "tokenizer.json: model.type is 'WordLevel'"

    report = json.loads(tenon("inspect", folder, "--json").stdout)
    assert not report["runs"] and cause in report["load_error"]
    assert cause in tenon("run", folder, "hi", expect=1).stderr
    assert cause in tenon("explain", folder).stderr and cause in tenon("estimate", folder).stderr
    server = serve(folder)
    for route, request, field in [
        (COMPLETIONS, {"prompt": "hi"}, "prompt"),
        (COMPLETIONS, {"prompt": PROMPT, "stop": "a"}, "stop"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "hi"}]}, "messages"),
    ]:
        message = error_of(server.post(route, request), 400, "invalid_value", field)
        assert cause in message and str(folder) not in message
