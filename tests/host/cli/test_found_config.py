"""A tenon.toml that is only found in the current folder."""

import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "config/tenon").mkdir(parents=True)
    (tmp_path / "config/tenon/tenon.toml").write_text("server.api_key = 'secret'")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("TENON_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tenon.toml").write_text("log_level = 'error'")
    return tmp_path


def test_it_is_named_once(tenon, base_model, folder):
    commands = [("inspect",), ("explain",), ("logits", "--ids", "1,2", "--out", "logits.bin")]
    for name, *flags in commands:
        assert tenon(name, base_model, *flags).stderr.count(str(folder / "tenon.toml")) == 1, name
    assert tenon("explain", base_model, "--quiet").stderr == ""


def test_the_users_api_key_still_holds(serve, base_model, folder):
    server = serve(base_model, env={"XDG_CONFIG_HOME": str(folder / "config"), "TENON_CONFIG": ""})
    assert server.get("/v1/models").status == 401
