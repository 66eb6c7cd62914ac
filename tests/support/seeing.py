"""One chat with images and videos, as transformers takes it and as libtenon does."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
from PIL import Image
from support.pictures import write_video


@dataclass
class Video:
    frames: list
    fps: int


class Chat:
    """Each turn is a list of texts, images and videos. The user has the first."""

    def __init__(self, *turns):
        self.turns = turns
        self.media = [part for turn in turns for part in turn if not isinstance(part, str)]

    def messages(self):
        def describe(part):
            if isinstance(part, str):
                return {"type": "text", "text": part}
            return {"type": "video" if isinstance(part, Video) else "image"}

        return [
            {"role": ("user", "assistant")[at % 2], "content": [describe(part) for part in turn]}
            for at, turn in enumerate(self.turns)
        ]

    def request(self, folder, **options):
        """For prompt_driver. It writes the files."""
        media = []
        for part in self.media:
            if isinstance(part, Video):
                path = write_video(folder / f"{id(part)}.mov", part.frames, part.fps)
            else:
                part.save(path := folder / f"{id(part)}.png")
            media.append(["video" if isinstance(part, Video) else "image", str(path)])
        return {"messages": self.messages(), "media": media} | options

    def inputs(self, processor):
        """For a model in transformers."""
        text = processor.apply_chat_template(self.messages(), add_generation_prompt=True)
        given = {}
        if images := [part for part in self.media if isinstance(part, Image.Image)]:
            given["images"] = [images]
        if videos := [part for part in self.media if isinstance(part, Video)]:
            given["videos"] = [[np.stack(video.frames) for video in videos]]
            given["video_metadata"] = [
                {"fps": video.fps, "total_num_frames": len(video.frames)} for video in videos
            ]
            given["do_sample_frames"] = True
        inputs = processor(text=[text], add_special_tokens=False, return_tensors="pt", **given)
        inputs.pop("video_metadata", None)
        return inputs


def with_longest_edge(source, folder, edge):
    """SmolVLM with fewer tiles."""
    shutil.copytree(source, folder, copy_function=os.symlink)
    path = folder / "preprocessor_config.json"
    settings = json.loads(path.read_text()) | {"size": {"longest_edge": edge}}
    path.unlink()
    path.write_text(json.dumps(settings))
    return folder


def load_with_transformers(folder, attention="eager"):
    """The model, in f32, and its processor."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    model = AutoModelForImageTextToText.from_pretrained(
        folder, dtype=torch.float32, attn_implementation=attention
    )
    return model.eval(), AutoProcessor.from_pretrained(folder)


def generate_with_transformers(model, inputs, count):
    """The logits of the prompt, as `generate` computes them, and its greedy tokens."""
    passes = []
    hook = model.register_forward_hook(lambda _module, _args, output: passes.append(output.logits))
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    # Only with this cache does it take the mask that it documents for Gemma 4. Otherwise an image's
    # rows see each other in the global layers too.
    if model.config.model_type == "gemma4_unified":
        options["cache_implementation"] = "static"
    ids = model.generate(**inputs, **options, logits_to_keep=0)
    hook.remove()
    return passes[0][0].numpy(), ids[0, inputs["input_ids"].shape[1] :].tolist()


def run_rounds(build_dir, model, rounds, env=None, **settings):
    """See tests/vision/prompt_driver.cpp."""
    job = {"model": str(model), "rounds": rounds}
    job["settings"] = {key: str(value) for key, value in settings.items()}
    result = subprocess.run(
        [build_dir / "tests/bin/prompt_driver"],
        input=json.dumps(job),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=1800,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def run_chat(build_dir, folder, model, chat, tokens=1, **settings):
    """Gives its `ids`, their `logits`, and the greedy `tokens` that follow."""
    request = chat.request(folder, tokens=tokens, logits=str(folder / "logits"))
    [reply] = run_rounds(build_dir, model, [[request]], **settings)[0]["replies"]
    logits = np.fromfile(folder / "logits", np.float32).reshape(len(reply["ids"]), -1)
    return reply | {"logits": logits}
