import pytest


@pytest.fixture
def as_gguf(tenon, tmp_path):
    def convert(folder, mix="F32"):
        file = tmp_path / f"{folder.name}-{mix}.gguf"
        tenon("quantize", folder, "--type", mix, "--out", file)
        return file

    return convert
