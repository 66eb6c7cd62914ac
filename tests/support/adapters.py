"""LoRA adapters with seeded random factors, written by peft, and as GGUF by the `gguf` package."""

import json
import warnings

import gguf
from support.gguf_settings import ARCHITECTURES
from support.gguf_tensors import in_gguf_layout
from support.parity import model_logits


def _base(folder):
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def save_adapter(model, folder, *, seed=0, strength=0.5, dtype="float32", **settings):
    """Adapts a transformers model. `settings` are LoraConfig's.

    Each update is about `strength` times as large as its input, so that a wrong one shows.
    """
    import peft
    import torch

    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | settings
    with warnings.catch_warnings(action="ignore"):  # About saving a head, and GPT-2's layout.
        adapted = peft.get_peft_model(model, peft.LoraConfig(**settings))
        generator = torch.Generator().manual_seed(seed)
        for name, factor in adapted.named_parameters():
            if ".lora_A." in name or ".lora_B." in name:
                noise = torch.randn(factor.shape, generator=generator)
                factor.data = (noise * (strength / factor.shape[-1]) ** 0.5).to(
                    getattr(torch, dtype)
                )
        adapted.save_pretrained(folder)
    return folder


def make_adapter(base, folder, **options):
    """A PEFT folder for the checkpoint `base`."""
    return save_adapter(_base(base), folder, **options)


def peft_logits(base, adapter, ids):
    """In f32, from the files alone."""
    import peft

    with warnings.catch_warnings(action="ignore"):
        return model_logits(peft.PeftModel.from_pretrained(_base(base), adapter), ids)


def write_gguf_adapter(base, adapter, path, encoding="F32", edit_writer=None):
    """Converts a PEFT folder that has one `lora_alpha`, as llama.cpp's converter does."""
    from safetensors.torch import load_file
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(base)
    architecture = ARCHITECTURES[config.model_type]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = json.loads((adapter / "adapter_config.json").read_text())["lora_alpha"]
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)

    kind = gguf.GGMLQuantizationType[encoding]
    for stored, tensor in load_file(adapter / "adapter_model.safetensors").items():
        module, _, factor = stored.removeprefix("base_model.model.").partition(".lora_")
        if not factor:
            continue
        name, values = f"{names.get_name(module)}.weight", tensor.float().numpy()
        # A delta net's output has its columns rearranged, and other matrices their rows.
        rearranged = "A.weight" if ".ssm_out." in name else "B.weight"
        if factor == rearranged and config.model_type != "gpt2":
            values = in_gguf_layout(name, values, config)
        encoded = gguf.quantize(values.copy(), kind)
        writer.add_tensor(f"{name}.lora_{factor[0].lower()}", encoded, raw_dtype=kind)
    if edit_writer:
        edit_writer(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
