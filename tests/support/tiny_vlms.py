"""Tiny seeded models that see, with their processors, written by transformers.

The processors have the published models' settings, which llama.cpp's files take for granted.
"""

from dataclasses import dataclass, field
from pathlib import Path

from support.templates import published
from support.tiny_models import CONFIGS, randomize

HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
TOWER = {"hidden_size": 64, "intermediate_size": 96}
LAYERS = TOWER | {"num_hidden_layers": 3, "num_attention_heads": 2}


@dataclass
class Vlm:
    model_type: str
    text: dict
    vision: dict
    template: str
    control: str  # Its special tokens.
    ids: dict  # The keys of its config that name one of those.
    image_processor: str  # The default class in transformers, which resizes by torchvision.
    image_settings: dict
    processor: str
    processor_settings: dict = field(default_factory=dict)
    video_processor: str = ""
    video_settings: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    token_names: dict = field(default_factory=dict)  # Attributes of its tokenizer.


def _text(kind, model_type=None, **settings):
    return CONFIGS[kind] | {"model_type": model_type or kind} | settings


def _qwen(model_type, text, template, **vision):
    tokens = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    tokens |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    patches = HALVES | {"patch_size": 16, "merge_size": 2, "temporal_patch_size": 2}
    tower = {"depth": 3, "num_heads": 2, "out_hidden_size": 64, "num_position_embeddings": 49}
    return Vlm(
        model_type,
        text | {"rms_norm_eps": 1e-6},  # llama.cpp's converter writes this as the encoder's.
        TOWER | tower | vision,
        template,
        "<|im_start|> <|im_end|> " + " ".join(tokens.values()),
        {f"{name}_token_id": token for name, token in tokens.items()},
        "Qwen2VLImageProcessor",
        patches | {"size": {"shortest_edge": 65536, "longest_edge": 16777216}},
        "Qwen3VLProcessor",
        video_processor="Qwen3VLVideoProcessor",
        video_settings=patches | {"size": {"shortest_edge": 4096, "longest_edge": 25165824}},
    )


def _qwen3_vl(model_type, kind):
    rope = {"rope_theta": 1e4, "mrope_section": [6, 5, 5], "mrope_interleaved": True}
    text = _text(kind, f"{model_type}_text", head_dim=32, num_hidden_layers=3, rope_parameters=rope)
    text = {
        key: value
        for key, value in text.items()
        if key not in ("rope_theta", "tie_word_embeddings")
    }
    return _qwen(model_type, text, "qwen3_vl", deepstack_visual_indexes=[0, 2])


def _gemma4(model_type, prefix, text, vision, **settings):
    names = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
    names |= {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
    ids = {f"{name}_id": token for name, token in names.items() if name != "eoa_token"}
    return Vlm(
        model_type,
        text,
        vision,
        "gemma4_v5",
        "<|turn> <turn|> <|video|> " + " ".join(names.values()),
        ids | {"video_token_id": "<|video|>"},
        f"{prefix}ImageProcessor",
        {},
        f"{prefix}Processor",
        video_processor=f"{prefix}VideoProcessor",
        settings=settings,
        token_names=names,
    )


_GEMMA4_TOWER = LAYERS | {"num_key_value_heads": 2, "head_dim": 32, "position_embedding_size": 900}
_TWO_WAY = {"use_bidirectional_attention": "vision"}
_GEMMA3_TOKENS = {
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
    "image_token": "<image_soft_token>",
}
_CELLS = " ".join(f"<row_{y}_col_{x}>" for y in range(1, 7) for x in range(1, 7))

VLMS = {
    "qwen3-vl": _qwen3_vl("qwen3_vl", "qwen3"),
    "qwen3-vl-moe": _qwen3_vl("qwen3_vl_moe", "qwen3_moe"),
    "qwen3.5": _qwen("qwen3_5", _text("qwen3_5_text"), "qwen3_5_think"),
    "qwen3.5-moe": _qwen("qwen3_5_moe", _text("qwen3_5_moe_text"), "qwen3_5_think"),
    "gemma3": Vlm(
        "gemma3",
        _text("gemma3_text"),
        LAYERS | {"image_size": 392, "patch_size": 14, "vision_use_head": False},
        "gemma3",
        "<start_of_turn> <end_of_turn> " + " ".join(_GEMMA3_TOKENS.values()),
        {f"{name}_index": token for name, token in _GEMMA3_TOKENS.items()},
        "Gemma3ImageProcessor",
        HALVES | {"size": {"height": 392, "width": 392}},
        "Gemma3Processor",
        {"image_seq_length": 49},  # More than its sliding window.
        settings={"mm_tokens_per_image": 49},
        token_names=_GEMMA3_TOKENS,
    ),
    "gemma4-small": _gemma4(
        "gemma4", "Gemma4", _text("gemma4_text"), _GEMMA4_TOWER | {"use_clipped_linears": True}
    ),
    "gemma4-large": _gemma4(
        "gemma4",
        "Gemma4",
        _text("gemma4_text", hidden_size_per_layer_input=0, **_TWO_WAY),
        _GEMMA4_TOWER | {"standardize": True},
    ),
    "gemma4-unified": _gemma4(
        "gemma4_unified",
        "Gemma4Unified",
        _text("gemma4_unified_text", **_TWO_WAY),
        {"mm_embed_dim": 64, "output_proj_dims": 64, "mm_posemb_size": 300},
        audio_config={},
    ),
    "mistral3": Vlm(
        "mistral3",
        _text("ministral3"),
        LAYERS
        | {"model_type": "pixtral", "image_size": 280, "patch_size": 14, "hidden_act": "silu"},
        "mistral_medium_3_5_v2",
        "[INST] [/INST] [IMG] [IMG_BREAK] [IMG_END]",
        {"image_token_index": "[IMG]"},
        "PixtralImageProcessor",
        {"patch_size": 14, "size": {"longest_edge": 280}},
        "PixtralProcessor",
        {"patch_size": 14, "spatial_merge_size": 2},
        settings={"tie_word_embeddings": False},
    ),
    "idefics3": Vlm(
        "idefics3",
        _text("llama", architectures=["VLlama3ForCausalLM"]),
        LAYERS | {"image_size": 64, "patch_size": 8},
        "idefics3",
        f"<image> <fake_token_around_image> <global-img> <end_of_utterance> {_CELLS}",
        {"image_token_id": "<image>", "pad_token_id": "<pad>"},
        "Idefics3ImageProcessor",
        {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 64}},
        "Idefics3Processor",
        {"image_seq_len": 16},
        settings={"scale_factor": 2},
    ),
}
WITH_VIDEO = [name for name, vlm in VLMS.items() if vlm.video_processor]


def _make_tokenizer(vlm):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    # Line breaks merge, as they do around an image. But for Qwen3.5, transformers would split the
    # text by a pattern of its own, and not by the file's.
    byte = "ÿ" if vlm.model_type.startswith("qwen3_5") else "Ċ"
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), 2 * byte]
    bytewise = Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, [(byte, byte)]))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens(["<s>", "<end>", "<pad>", *vlm.control.split()])
    ends = {"bos_token": "<s>", "eos_token": "<end>", "pad_token": "<pad>"}
    return PreTrainedTokenizerFast(
        tokenizer_object=bytewise, extra_special_tokens=vlm.token_names, **ends
    )


def _make_processor(vlm, tokenizer):
    import transformers

    parts = {"image_processor": getattr(transformers, vlm.image_processor)(**vlm.image_settings)}
    if vlm.video_processor:
        parts["video_processor"] = getattr(transformers, vlm.video_processor)(**vlm.video_settings)
    if vlm.model_type.startswith("gemma4"):
        audio = vlm.processor.replace("Processor", "AudioFeatureExtractor")
        parts["feature_extractor"] = getattr(transformers, audio)()
    return getattr(transformers, vlm.processor)(
        tokenizer=tokenizer,
        chat_template=published(vlm.template),
        **parts,
        **vlm.processor_settings,
    )


def _randomize_vision(model):
    """What `randomize` does not know of: convolutions, tables of positions, and buffers."""
    import torch

    generator = torch.Generator().manual_seed(1)
    for name, tensor in model.state_dict().items():
        last = name.rsplit(".", 1)[-1]
        if tensor.ndim >= 4:
            tensor.normal_(0, 1.4 / tensor[0].numel() ** 0.5, generator=generator)
        elif "pos_embed" in name or "position_embedding" in name:
            tensor.normal_(0, 0.5, generator=generator)
        elif last in ("input_min", "output_min", "input_max", "output_max"):
            tensor.uniform_(1.5, 2.5, generator=generator).mul_(-1 if "min" in last else 1)
        elif last == "mm_input_projection_weight":  # llama.cpp's converter always rounds it.
            tensor.copy_(tensor.half())
        elif last in ("std_bias", "std_scale"):
            tensor.uniform_(0.5, 1.5, generator=generator)


def make_tiny_vlm(folder, name):
    from transformers import AutoConfig, AutoModelForImageTextToText

    vlm = VLMS[name]
    tokenizer = _make_tokenizer(vlm)
    processor = _make_processor(vlm, tokenizer)
    vocabulary = len(tokenizer) + (
        8 if vlm.model_type.startswith("qwen") else 0
    )  # Theirs is padded.
    text = vlm.text | {"vocab_size": vocabulary, "max_position_embeddings": 4096}
    text |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    text["pad_token_id"] = 0
    if "vocab_size_per_layer_input" in text:
        text["vocab_size_per_layer_input"] = len(tokenizer)
    ids = {key: tokenizer.convert_tokens_to_ids(token) for key, token in vlm.ids.items()}
    config = AutoConfig.for_model(
        vlm.model_type, text_config=text, vision_config=dict(vlm.vision), **ids, **vlm.settings
    )
    model = AutoModelForImageTextToText.from_config(config)
    randomize(model)
    _randomize_vision(model)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return Path(folder)
