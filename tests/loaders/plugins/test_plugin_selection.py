"""Where plugins are found, and which are chosen."""

import shutil
import tomllib

import pytest


def test_the_list_describes_each_plugin(site):
    manifest = site.add("adder", evidence="emulated")
    site.configure("backends.options.adder.devices = 2")
    abi = tomllib.loads(manifest.read_text())["abi"]
    assert site("list")["plugin"][0] == f"adder\t1.2.3\t{abi}\temulated\t{manifest}\t2\t"


def test_each_folder_shadows_the_later_ones(site):
    on_path, in_file = site.root / "on-path", site.root / "settings/mine"
    folders = [on_path, in_file, site.user, site.system, site.bundled]
    manifests = [site.add("adder", folder, priority=2 + n) for n, folder in enumerate(folders)]
    config = site.root / "settings/any.toml"
    config.write_text("plugins.paths = ['mine']")
    while manifests:
        refusals = site.refusals(TENON_PLUGIN_PATH=f"{on_path}:{on_path}/.", TENON_CONFIG=config)
        first = manifests.pop(0)
        shadowed = dict.fromkeys(manifests, f"shadowed by {first}")
        assert refusals == {first: "", site.bundled / "reference.toml": ""} | shadowed
        first.unlink()


def test_a_stale_copy_shadows_nothing(site, computes):
    stale = site.add("adder", site.user, version="0.0.1")
    site.add("adder")
    assert str(stale) in computes(site("run"), "adder", "reference").stderr


def test_the_current_folder_is_never_searched(site, computes):
    for folder in (".", "plugins", "tenon/plugins", ".local/share/tenon/plugins"):
        site.add("adder", site.current / folder)
    computes(site("run", TENON_PLUGIN_PATH=":", XDG_DATA_HOME=".", HOME="."), "reference")
    (site.current / "tenon.toml").write_text("plugins.paths = ['.']")
    assert "--config" in site("run", expect=1).stderr
    assert site.loads() == {}
    computes(site("run", TENON_CONFIG="tenon.toml"), "adder", "reference")


def test_a_path_that_is_no_folder_is_reported(site):
    assert "/absent is on the plugin path" in site("list", TENON_PLUGIN_PATH="/absent").stderr


def test_a_group_is_its_best_member_that_serves(site, computes):
    site.add("crash-on-load", group="sum", priority=40, architecture="riscv64")
    site.add("adder", group="sum", priority=20)
    site.add("newer-minor", group="sum", priority=10)
    for variables in ({}, {"TENON_BACKEND": "sum,adder,reference"}):
        result = computes(site("run", **variables), "adder", "reference")
        assert result["candidate"] == ["adder", "reference"]
        assert result.stderr == "", "a build for another CPU is no fault"
    site.add("wrong-numbers", group="sum", priority=30)
    assert "wrong-numbers" in computes(site("run"), "adder", "reference").stderr
    computes(site("run", TENON_BACKEND_DENY="adder"), "newer-minor", "reference")
    computes(site("run", TENON_BACKEND_DENY="sum"), "reference")


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "backends.prefer = ['cpu']",
        "backends.prefer = ['reference']\nbackends.place = [{ backend = 'cpu' }]",
    ],
)
def test_the_next_member_of_a_group_serves_what_the_best_refuses(bare_site, computes, settings):
    site = bare_site
    site.add("adder", group="cpu", priority=30)
    site.add("wrong-numbers", group="cpu", priority=20)
    site.add("reference", group="cpu", priority=10)
    site.add("crash-on-load", group="cpu", priority=5)
    site.configure(settings)
    assert "wrong-numbers" in computes(site("run"), "adder", "reference").stderr
    assert "crash-on-load" not in site.loads(), "a member is started only once it is needed"


def test_a_group_serves_even_if_its_best_member_takes_nothing(bare_site, computes):
    site = bare_site
    site.add("faulty", group="cpu", priority=30)
    site.add("reference", group="cpu", priority=10)
    site.configure(
        "backends.options.faulty.min_columns = 512\nbackends.options.faulty.only = 'add'"
    )
    computes(site("run", TENON_BACKEND="cpu"), "reference")
    assert "can run no part" in site("run", expect=1, TENON_BACKEND="faulty,reference").stderr


def test_a_plugin_that_is_named_brings_no_other_member(bare_site):
    bare_site.add("adder", group="cpu", priority=30)
    bare_site.add("reference", group="cpu", priority=10)
    assert "no backend can run" in bare_site("run", expect=1, TENON_BACKEND="adder").stderr


def test_later_members_keep_their_place_among_other_groups(bare_site, computes):
    site = bare_site
    site.add("adder", group="cpu", priority=30)
    site.add("faulty", priority=20)
    site.add("reference", group="cpu", priority=10)
    site.configure("backends.options.faulty.only = 'norm'")
    computes(site("run"), "adder", "faulty", "reference")


def test_priority_zero_is_used_only_where_named(site, computes):
    site.add("adder", priority=0)
    computes(site("run"), "reference")
    assert site.loads() == {}
    computes(site("run", TENON_BACKEND="adder,reference"), "adder", "reference")


def test_only_what_was_asked_for_is_loaded(site, computes):
    site.add("hang")
    assert computes(site("run", TENON_BACKEND="reference"), "reference").stderr == ""
    assert site.loads() == {}


def test_rules_place_ops_by_layer_on_a_device(site, computes):
    site.add("adder", group="sum", priority=0)
    site.configure("""
        [backends.options]
        sum = { devices = 1, second = "sound" }
        adder.devices = 2
        [[backends.place]]
        ops = ["add"]
        layers = "0"
        backend = "sum:1"
        [[backends.place]]
        ops = ["add"]
        layers = "0,2-"
        backend = "adder"
    """)
    nodes = computes(site("run"), "adder:0", "adder:1", "reference")["node"]
    assert [node for node in nodes if node != "reference"] == ["adder:1"] * 2 + ["adder:0"] * 2
    assert "adder has no device 2" in site("run", expect=1, TENON_BACKEND="adder:2").stderr


def test_a_flag_replaces_prefer_and_nothing_else(site, computes):
    site.add("adder")
    site.add("newer-minor")
    site.configure("""[backends]
        prefer = ["absent"]
        deny = ["newer-minor"]
        [[backends.place]]
        ops = ["add"]
        backend = "adder"
    """)
    result = computes(site("run", TENON_BACKEND="reference"), "adder", "reference")
    assert "tenon.toml:4: this rule still sends nodes to adder" in result.stderr
    denial = f"denied by {site.root}/home/.config/tenon/tenon.toml:3"
    assert denial in site("run", expect=1, TENON_BACKEND="newer-minor").stderr
    assert site.refusals()[site.bundled / "newer-minor.toml"] == denial
    assert "newer-minor" not in site.loads()


@pytest.mark.parametrize(
    "text, status",
    [
        ("backends.prefer = ['addr']", 1),
        ("backends.place = [{ backend = 'addr' }]", 1),
        ("backends.deny = ['addr']", 0),
        ("backends.options.addr.devices = 1", 0),
    ],
)
def test_an_unknown_backend_gives_the_line_and_the_nearest(site, text, status):
    site.add("adder")
    site.configure(f"\n{text}")
    message = 'tenon.toml:2: no plugin or group is called "addr"; the nearest name is "adder"'
    assert message in site("run", expect=status).stderr


@pytest.mark.parametrize("removed, cause", [("*.so", "is missing"), ("*.toml", "no manifest")])
def test_without_the_cpu_plugin(bare_site, build_dir, computes, removed, cause):
    site = bare_site
    shutil.copytree(build_dir / "lib/tenon/plugins", site.bundled, dirs_exist_ok=True)
    assert site("run")["candidate"][0].startswith("cpu")
    for file in site.bundled.glob(removed):
        if "reference" not in file.name:
            file.unlink()
    error = site("run", expect=1).stderr
    for words in ("no fast backend", cause, "tenon plugin install", "--backend reference"):
        assert words in error
    assert cause in site("run", expect=1, TENON_BACKEND="cpu").stderr
    computes(site("run", TENON_BACKEND="reference"), "reference")


def test_one_plugin_is_opened_by_name_group_or_path(site):
    folder = site.current / "mine"
    manifest = site.add("adder", folder)
    for path in (manifest, folder, "mine", "mine/", "mine/libtenon-adder.so"):
        assert site("open", path)["opened"] == ["adder"]
    site.add("newer-minor", group="sum")
    (site.current / "sum").mkdir()
    assert site("open", "sum", TENON_BACKEND_DENY="sum")["opened"] == ["newer-minor"]

    assert "several plugins" in site("open", site.bundled, expect=1).stderr
    assert "no plugin manifest" in site("open", "./sum", expect=1).stderr
    assert "does not exist" in site("open", "./absent", expect=1).stderr
    assert 'nearest name is "reference"' in site("open", "refrence", expect=1).stderr


def test_threads_share_one_instance_and_one_warning(site):
    site.add("adder")
    site.add("crash-on-load")
    result = site("race")
    assert result["instances"] == ["1"]
    assert result.stderr.count("crashed") == 1
    assert len(site.loads()["crash-on-load"]) == 1
