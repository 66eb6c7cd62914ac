"""The C++ tests' tiny Llama, which needs no torch. tiny_model_folder.hpp describes it."""

import subprocess


def write_tiny_model(build_dir, folder, layers=2, script="", repeats=False):
    """Its reply to any chat is `script`: once, or until it is cancelled if it `repeats`."""
    command = [build_dir / "tests/bin/write_tiny_model", folder, str(layers), script]
    subprocess.run(command + ["repeat"] * repeats, check=True)
    return folder
