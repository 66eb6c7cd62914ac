"""Runs llama.cpp's converter on checkpoints that have no tokenizer, with one import of torch.

Arguments: llama.cpp's source folder, then a JSON list with a list of arguments for each run.
"""

import json
import runpy
import sys

source, runs = sys.argv[1], json.loads(sys.argv[2])
sys.path[:0] = [source, f"{source}/gguf-py"]


def convert(arguments):
    import conversion

    with open(f"{arguments[0]}/config.json", encoding="utf-8") as file:
        family = conversion.get_model_class(json.load(file)["architectures"][0])
    family = getattr(family, "Ministral3Model", family)  # Mistral 3's class hands over to this one.
    family.set_vocab = lambda model: model.gguf_writer.add_tokenizer_model("none")
    sys.argv = ["convert_hf_to_gguf.py", *arguments]
    runpy.run_path(f"{source}/convert_hf_to_gguf.py", run_name="__main__")


for run in runs:
    convert(run)
