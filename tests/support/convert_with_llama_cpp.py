"""Runs llama.cpp's converter on tiny checkpoints, with one import of torch. It would refuse their
tokenizers, so those of models that chat are written as GPT-2's, and the others not at all.

Arguments: llama.cpp's source folder, then a JSON list with a list of arguments for each run.
"""

import json
import runpy
import sys

source, runs = sys.argv[1], json.loads(sys.argv[2])
sys.path[:0] = [source, f"{source}/gguf-py"]


def write_tokenizer(model):
    if not (model.dir_model / "chat_template.jinja").exists():
        return model.gguf_writer.add_tokenizer_model("none")
    model.get_vocab_base_pre = lambda _tokenizer: "gpt-2"
    return model._set_vocab_gpt2()


def convert(arguments):
    import conversion

    with open(f"{arguments[0]}/config.json", encoding="utf-8") as file:
        config = json.load(file)
    [name] = config.get("text_config", {}).get("architectures") or config["architectures"]
    family = conversion.get_model_class(name)
    family = getattr(family, "Ministral3Model", family)  # Mistral 3's class hands over to this one.
    family.set_vocab = write_tokenizer
    sys.argv = ["convert_hf_to_gguf.py", *arguments]
    runpy.run_path(f"{source}/convert_hf_to_gguf.py", run_name="__main__")


for run in runs:
    convert(run)
