"""An installation that has been moved serves the command line, plugin authors and embedders."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess

import pytest
from support.tiny_model_folder import write_tiny_model

QUESTION = "What is the capital of France?"
REPLY = "Paris"


@pytest.fixture(scope="module")
def prefix(run, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    run("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def build_alone(run, prefix, tmp_path_factory):
    """Builds a copy of a CMake project against the installation, and returns its build folder."""

    def build(project):
        folder = tmp_path_factory.mktemp(project.name)
        source, binary = shutil.copytree(project, folder / "source"), folder / "build"
        run("cmake", "-GNinja", "-S", source, "-B", binary, f"-DCMAKE_PREFIX_PATH={prefix}")
        run("cmake", "--build", binary, "--parallel", 1)
        return binary

    return build


@pytest.fixture(scope="module")
def c_plugin(build_alone, prefix):
    return build_alone(prefix / "share/tenon/templates/c")


@pytest.fixture(scope="module")
def split_config(c_plugin, tmp_path_factory):
    """Puts `add` on the C plugin, and the rest on the CPU plugin."""
    file = tmp_path_factory.mktemp("config") / "split.toml"
    file.write_text(f"""
        [plugins]
        paths = ["{c_plugin}"]

        [backends]
        prefer = ["cpu"]

        [[backends.place]]
        ops = ["add"]
        backend = "example-c"
    """)
    return file


@pytest.fixture(scope="module")
def scripted(build_dir, tmp_path_factory):
    """A model that always says REPLY. The examples sample, so a real model's reply would vary."""
    return write_tiny_model(build_dir, tmp_path_factory.mktemp("scripted") / "model", script=REPLY)


def usable_plugins(run, prefix, *folders):
    """The manifest of each plugin that passes the probe, by name."""
    env = {"TENON_PLUGIN_PATH": os.pathsep.join(map(str, folders))}
    listed = json.loads(run(prefix / "bin/tenon", "plugin", "list", "--json", env=env))
    return {plugin["name"]: plugin["manifest"] for plugin in listed if not plugin["refusal"]}


def test_no_file_names_the_checkout_or_the_first_prefix(prefix, build_dir, pytestconfig):
    places = [pytestconfig.rootpath, build_dir, prefix.parent]
    for file in filter(lambda path: path.is_file(), prefix.rglob("*")):
        content = file.read_bytes()
        assert not [place for place in places if f"{place}/".encode() in content], file


def test_each_component_carries_the_license_and_ggmls_notice(prefix, pytestconfig):
    plugins = [f"tenon-plugin-{each.stem}" for each in prefix.glob("lib/tenon/plugins/*.toml")]
    for component in ["tenon", "tenon-sdk", *plugins]:
        text = (prefix / "share/doc" / component / "copyright").read_text()
        assert (pytestconfig.rootpath / "LICENSE").read_text() in text
        assert "Permission is hereby granted" in text.partition("The ggml authors")[2]


def test_it_finds_its_own_plugins(run, prefix):
    plugins = usable_plugins(run, prefix)
    assert plugins["reference"] == str(prefix / "lib/tenon/plugins/reference.toml")


def test_a_config_file_puts_one_op_on_the_c_plugin(run, prefix, real_model, split_config):
    tenon, flags = prefix / "bin/tenon", ["--config", split_config]
    rows = json.loads(run(tenon, "explain", real_model, "--json", *flags))["ops"]
    on_plugin = {row["op"] for row in rows if row["device"].startswith("example-c")}
    on_cpu = {row["op"] for row in rows if row["device"].startswith("cpu")}
    assert on_plugin == {"add"}
    assert on_cpu == {row["op"] for row in rows} - {"add"}

    job = [tenon, "run", real_model, QUESTION, "--temperature=0", "--max-tokens=16"]
    answer = run(*job, *flags)
    assert "Paris" in answer
    assert answer == run(*job)


def test_the_cpp_template_builds_and_passes_the_probe(run, prefix, build_alone):
    plugin = build_alone(prefix / "share/tenon/templates/cpp")
    assert "example-cpp" in usable_plugins(run, prefix, plugin)


def test_the_tutorial_leads_to_a_plugin_that_passes(run, prefix, build_alone, tmp_path):
    page = (prefix / "share/doc/tenon/docs/writing-a-backend.md").read_text()
    project = shutil.copytree(prefix / "share/tenon/templates/cpp", tmp_path / "mine")
    run("sh", "-c", f"cd {project} && {re.search('^sed .*', page, re.MULTILINE)[0]}")

    source = (project / "plugin.cpp").read_text()
    kernel = re.search("```cpp\n(.*?)```", page, re.DOTALL)[1]
    source = source.replace("class ExampleDevice", f"{kernel}\nclass ExampleDevice")
    for diff in re.findall("```diff\n(.*?)```", page, re.DOTALL):
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(x[1:] for x in lines if x[0] != other) for other in "+-")
        assert old in source
        source = source.replace(old, new)
    (project / "plugin.cpp").write_text(source)

    manifest = build_alone(project) / "mine.toml"
    assert "mine passed all" in run(prefix / "bin/tenon", "plugin", "check", manifest, "--case=add")


@pytest.mark.parametrize("name", ["reference", pytest.param("cpu", marks=pytest.mark.full)])
def test_a_shipped_plugin_builds_alone(run, prefix, build_alone, pytestconfig, name):
    built = build_alone(pytestconfig.rootpath / "plugins" / name)
    manifests = usable_plugins(run, prefix, built).values()
    assert any(manifest.startswith(f"{built}/{name}") for manifest in manifests)


def test_the_c_example_builds_with_cmake(run, prefix, build_alone, scripted, split_config):
    program = build_alone(prefix / "share/tenon/examples/c") / "tenon-embed-c"
    assert REPLY in run(program, scripted, QUESTION, split_config)


def test_the_manuals_programs_build_and_run(run, prefix, build_alone, scripted, tmp_path):
    page = (prefix / "share/doc/tenon/docs/libtenon.md").read_text()
    program, calling = re.findall("```cpp\n(.*?)```", page, re.DOTALL)
    unused = "const tenon::api::Model& model, const std::string& tools, "
    unused += "const std::vector<tenon::api::Message>& messages"
    program = program.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(scripted))
    (tmp_path / "main.cpp").write_text(f"{program}void call({unused}) {{{calling}}}")
    start = "cmake_minimum_required(VERSION 3.25)\nproject(App CXX)\nadd_executable(app main.cpp)\n"
    (tmp_path / "CMakeLists.txt").write_text(start + re.search("```cmake\n(.*?)```", page, re.S)[1])
    assert REPLY in run(build_alone(tmp_path) / "app")


def test_the_c_example_builds_with_pkg_config(run, prefix, scripted, tmp_path):
    env = {"PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tenon", env=env))
    program = tmp_path / "example"
    run("cc", prefix / "share/tenon/examples/c/main.c", "-o", program, *flags)
    env = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    assert REPLY in run(program, scripted, QUESTION, env=env)


def test_the_asio_example_builds_and_serves(prefix, build_alone, scripted):
    program = build_alone(prefix / "share/tenon/examples/asio_server") / "tenon-embed-asio"
    with subprocess.Popen([program, scripted], stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port), timeout=300) as client:
                client.sendall(f"{QUESTION}\n".encode())
                assert REPLY in client.makefile(encoding="utf-8").read()
        finally:
            server.kill()


def test_find_package_needs_nothing_else_and_checks_the_version(run, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(Consumer LANGUAGES C)
        find_package(Tenon 99 QUIET)
        message(STATUS "future: ${Tenon_FOUND}")
        find_package(Tenon 1.0 REQUIRED)
        get_directory_property(imported IMPORTED_TARGETS)
        list(SORT imported)
        message(STATUS "imported: ${imported}")
    """)
    output = run("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "b", f"-DTenon_ROOT={prefix}")
    assert "future: 0\n" in output
    assert "imported: Tenon::abi;Tenon::plugin_api;Tenon::tenon\n" in output
