#include "loaders/config/settings.hpp"

#include <array>
#include <cstdlib>
#include <limits>
#include <vector>

#include <unistd.h>

#include "loaders/config/keys.hpp"
#include "loaders/config/setting_values.hpp"
#include "tests/support/load_settings.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;

constexpr std::string_view every_key = R"(threads = 3
context = 4096
kv_type = "f32"
step_rows = 64
max_sequences = 8
cache_tokens = 8192
log_level = "debug"

[backends]
prefer = ["cuda:1", "cpu"]
deny = ["hip"]
min_precision = "f16"

[backends.options.cuda]
graphs = true
streams = 2
share = 0.5
label = "left"

[[backends.place]]
ops = ["linear", "norm"]
layers = "0, 3,8-47,60-"
encodings = ["Q4_K"]
backend = "cpu"

[[backends.place]]
backend = "reference"

[plugins]
paths = ["mine", "/opt/plugins", "~/plugins"]
system_dir = "/srv/plugins"
probe = "in-process"
probe_timeout = 1.5
)";

/// A user with an empty home and no variables, in an empty current folder.
class SettingsTest : public ::testing::Test {
 public:
  SettingsTest() {
    std::vector<std::string> names;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      if (text.starts_with("TENON_") || text.starts_with("XDG_")) {
        names.push_back(text.substr(0, text.find('=')));
      }
    }
    for (const std::string& name : names) unsetenv(name.c_str());
    setenv("HOME", home.path().c_str(), 1);
    fs::current_path(current.path());
  }
  ~SettingsTest() override { fs::current_path(before); }

  Settings read(std::string_view text) const { return load_settings(home.write("a.toml", text)); }

  ::testing::AssertionResult refuses(std::string_view text,
                                     std::initializer_list<std::string_view> fragments) const {
    return fails_with([&] { read(text); }, fragments);
  }

  void expect_every_key(const Settings& settings) const;

  const fs::path before = fs::current_path();
  testing::TemporaryFolder home;
  testing::TemporaryFolder current;
};

void SettingsTest::expect_every_key(const Settings& settings) const {
  EXPECT_EQ(settings.threads, 3);
  EXPECT_EQ(settings.model.context, 4096);
  EXPECT_EQ(settings.model.kv_type, KvType::f32);
  EXPECT_EQ(settings.model.step_rows, 64);
  EXPECT_EQ(settings.model.max_sequences, 8);
  EXPECT_EQ(settings.model.cache_tokens, 8192);
  EXPECT_EQ(settings.log_level, LogLevel::debug);

  const BackendSettings& backends = settings.backends;
  ASSERT_EQ(backends.prefer.size(), 2);
  EXPECT_EQ(backends.prefer[0].name, "cuda");
  EXPECT_EQ(backends.prefer[0].device, 1);
  EXPECT_TRUE(backends.prefer[1].origin.ends_with("a.toml:10"));
  EXPECT_EQ(backends.deny.at(0).name, "hip");
  EXPECT_EQ(backends.min_precision, Precision::f16);
  EXPECT_EQ(
      backends.options.at("cuda").values,
      (BackendOptions{{"graphs", "true"}, {"streams", "2"}, {"share", "0.5"}, {"label", "left"}}));

  ASSERT_EQ(backends.rules.size(), 2);
  const PlacementRule& rule = backends.rules[0].nodes;
  EXPECT_EQ(rule.ops, (std::vector<std::string>{"linear", "norm"}));
  std::vector<uint32_t> ends;
  for (const auto& range : rule.layers) ends.insert(ends.end(), {range.first, range.last});
  EXPECT_EQ(ends,
            (std::vector{0U, 0U, 3U, 3U, 8U, 47U, 60U, std::numeric_limits<uint32_t>::max()}));
  EXPECT_EQ(rule.encodings, std::vector{find_encoding("q4_k")});
  EXPECT_TRUE(rule.origin.ends_with("a.toml:20"));
  EXPECT_EQ(backends.rules[1].backend.name, "reference");

  EXPECT_EQ(settings.plugins.paths,
            (std::vector<fs::path>{home.path() / "mine", "/opt/plugins", home.path() / "plugins"}));
  EXPECT_EQ(settings.plugins.system_dir, "/srv/plugins");
  EXPECT_EQ(settings.plugins.probe, ProbeMode::in_process);
  EXPECT_EQ(settings.plugins.probe_timeout.count(), 1500);
}

TEST_F(SettingsTest, ReadsEveryKey) { expect_every_key(read(every_key)); }

TEST_F(SettingsTest, ReadsAFileSavedOnWindows) {
  std::string text = "\xEF\xBB\xBF";
  for (const char letter : every_key) text += letter == '\n' ? "\r\n" : std::string(1, letter);
  expect_every_key(read(text));
}

TEST_F(SettingsTest, NamesTheNearestKey) {
  const std::vector<std::array<std::string_view, 3>> cases{
      {"\nthread = 2", "a.toml:2: unknown key thread;", "is threads"},
      {"kv-type = 'f16'", "a.toml:1:", "is kv_type"},
      {"Threads = 2", "a.toml:1:", "is threads"},
      {"backend = 'cpu'", "a.toml:1:", "is backends.prefer"},
      {"prefer = ['cpu']", "a.toml:1:", "is backends.prefer"},
      {"[backend]\nprefer = []", "a.toml:1:", "is backends"},
      {"[backends]\n\nperfer = []", "a.toml:3: unknown key backends.perfer", "is backends.prefer"},
      {"[backends]\nthreads = 2", "a.toml:2:", "is threads"},
      {"[[backends.places]]", "a.toml:1:", "is backends.place"},
      {"[[backends.place]]\nlayer = '1'", "a.toml:2:", "is backends.place.layers"},
      {"[plugins]\npath = []", "a.toml:2:", "is plugins.paths"},
      {"zzz = 1\naaa = 1", "a.toml:1:", "unknown key zzz"},
  };
  for (const auto& [text, place, hint] : cases) EXPECT_TRUE(refuses(text, {place, hint})) << text;
}

TEST_F(SettingsTest, NamesTheKeyAndWhatItTakes) {
  const std::vector<std::array<std::string_view, 2>> cases{
      {"threads = '4'", "threads must be an integer from 0 to 1024, not the string \"4\""},
      {"threads = 2.0", "not 2.0"},
      {"threads = -1", "not -1"},
      {"context = 4294967297", "context must be"},
      {"step_rows = 0", "from 1 to"},
      {"kv_type = 16", "one of the strings f16, f32"},
      {"log_level = 'warn'", "nearest choice is \"warning\""},
      {"backends = ['cpu']", "backends must be a table"},
      {"backends.prefer = 'cpu'", "backends.prefer must be a list"},
      {"backends.prefer = [1]", "must be a string"},
      {"backends.prefer = ['cuda:first']", "cuda:1"},
      {"backends.prefer = ['./libmine.so']", "TENON_PLUGIN_PATH"},
      {"backends.deny = ['cuda:1']", "a whole plugin"},
      {"backends.options.cpu = 1", "must be a table"},
      {"backends.options.cpu.sizes = [1]", "a string, a number or a boolean"},
      {"[backends.place]", "[[backends.place]]"},
      {"backends.place = [{ops = ['add']}]", "lacks the key backend"},
      {"backends.place = [{ops = []}]", "at least one name"},
      {"backends.place = [{ops = ['atention']}]", "nearest choice is \"attention\""},
      {"backends.place = [{encodings = ['q4_k_m']}]", "nearest choice is \"q4_k\""},
      {"plugins.paths = ['']", "a folder"},
      {"plugins.probe_timeout = nan", "a number from"},
      {"threads = ", "not valid TOML"},
      {"[.]", "not valid TOML"},
      {"[[=", "not valid TOML"},
  };
  for (const auto& [text, words] : cases) EXPECT_TRUE(refuses(text, {"a.toml:1:", words})) << text;
}

TEST_F(SettingsTest, RefusesLayersThatAreNoRanges) {
  for (const char* layers : {"8", "''", "'9-8'", "'-3'", "'1,,2'", "'1-2-3'", "'a'", "'1--'"}) {
    EXPECT_TRUE(refuses(fmt::format("[[backends.place]]\nlayers = {}", layers), {":2:", "8-47"}))
        << layers;
  }
}

TEST_F(SettingsTest, RefusesFilesThatAreNoSettings) {
  EXPECT_TRUE(refuses(std::string_view("\xFF\xFEt\0", 4), {"UTF-16"}));
  std::string deep = "a";
  while (deep.size() < 32'000) deep += ".a";
  EXPECT_TRUE(refuses(deep + " = 1", {"nested too deeply"}));
  EXPECT_TRUE(fails_with([] { load_settings("absent.toml"); }, {"absent.toml does not exist"}));
  EXPECT_TRUE(fails_with([&] { load_settings(home.path()); }, {"is a folder"}));
}

TEST_F(SettingsTest, FlagsBeatVariablesWhichBeatTheFile) {
  setenv("TENON_THREADS", "5", 1);
  setenv("TENON_CONTEXT", "", 1);
  setenv("TENON_BACKEND", "a, b", 1);
  setenv("TENON_PLUGIN_PATH", ":/first::near:", 1);
  Settings settings = read(every_key);
  EXPECT_EQ(settings.threads, 5);
  EXPECT_EQ(settings.model.context, 4096);
  ASSERT_EQ(settings.backends.prefer.size(), 2);
  EXPECT_EQ(settings.backends.prefer[1].name, "b");
  EXPECT_EQ(settings.backends.prefer[1].origin, "TENON_BACKEND");
  ASSERT_EQ(settings.plugins.paths.size(), 5) << "an empty part is not the current folder";
  EXPECT_EQ(settings.plugins.paths[0], "/first");
  EXPECT_EQ(settings.plugins.paths[1], fs::current_path() / "near");

  apply_setting(settings, "threads", "7", "--threads");
  apply_setting(settings, "backend", "reference", "--backend");
  apply_setting(settings, "backends.options.cuda.streams", "4", "the caller");
  EXPECT_EQ(settings.threads, 7);
  EXPECT_EQ(settings.backends.prefer.size(), 1);
  EXPECT_EQ(settings.backends.rules.size(), 2);
  EXPECT_EQ(settings.backends.deny.size(), 1);
  EXPECT_EQ(settings.backends.options["cuda"].values["streams"], "4");
  EXPECT_EQ(settings.backends.options["cuda"].values["graphs"], "true");
}

TEST_F(SettingsTest, PlacementRulesAsTextReplaceThoseOfTheFile) {
  Settings settings = read(every_key);
  apply_setting(settings, "backends.place", " [{ops = ['norm'], layers = '2-', backend = 'hip:1'}]",
                "the caller");
  ASSERT_EQ(settings.backends.rules.size(), 1);
  const BackendRule& rule = settings.backends.rules[0];
  EXPECT_EQ(rule.nodes.ops, std::vector<std::string>{"norm"});
  EXPECT_EQ(rule.nodes.layers.at(0).first, 2);
  EXPECT_EQ(rule.nodes.origin, "the caller");
  EXPECT_EQ(rule.backend.device, 1);
  apply_setting(settings, "backends.place", "[]", "the caller");
  EXPECT_TRUE(settings.backends.rules.empty());
}

TEST_F(SettingsTest, EachKeyButTheTablesReadsBackAsItCanBeSet) {
  const Settings settings = read(every_key);
  EXPECT_EQ(setting_values(settings, "backends.prefer").at(0).text, "cuda:1");
  EXPECT_EQ(setting_values(settings, "log_level").at(0).text, "debug");
  for (const SettingKey& key : all_keys()) {
    if (key.name == "backends.options" || key.name == "backends.place") continue;
    for (const SettingValue& value : setting_values(settings, key.name)) {
      Settings again;
      apply_setting(again, key.name, value.text, "the test");
      EXPECT_EQ(setting_values(again, key.name).at(0).text, value.text) << key.name;
    }
  }
}

TEST_F(SettingsTest, ABadFlagOrVariableIsNamedAndChangesNothing) {
  Settings settings = read(every_key);
  const std::vector<std::array<std::string_view, 3>> cases{
      {"threads", "4x", "not \"4x\""},
      {"threads", "", "an integer"},
      {"backend", ",", "at least one name"},
      {"treads", "1", "is threads"},
      {"backends", "cpu", "unknown key"},
      {"backends.place", "x", "[[backends.place]]"},
      {"backends.place", "[{", "not valid TOML"},
      {"backends.place", "[]\nthreads = 1", "a single TOML value"},
      {"backends.place", "[1]", "must be a table"},
      {"backends.place", "[{layer = '1'}]", "is backends.place.layers"},
      {"backends.place", "[{layers = '1'}]", "lacks the key backend"},
      {"backends.options.cpu", "x", "PLUGIN.OPTION"},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(fails_with([&] { apply_setting(settings, each[0], each[1], "--flag"); },
                           {"--flag: ", each[2]}));
  }
  setenv("TENON_THREADS", "1", 1);
  setenv("TENON_KV_TYPE", "q7", 1);
  EXPECT_TRUE(fails_with([&] { apply_environment(settings); }, {"TENON_KV_TYPE: kv_type"}));
  expect_every_key(settings);
}

TEST_F(SettingsTest, NamesAdaptersAfterTheirFiles) {
  Settings settings = read("lora = ['tuned/v1.5/', '/a/terse.gguf', 'fr=~/french']");
  ASSERT_EQ(settings.adapters.size(), 3);
  EXPECT_EQ(settings.adapters[0].name, "v1.5");
  EXPECT_EQ(settings.adapters[0].path, home.path() / "tuned/v1.5/");
  EXPECT_EQ(settings.adapters[1].name, "terse");
  EXPECT_EQ(settings.adapters[2].name, "fr");
  EXPECT_EQ(settings.adapters[2].path, home.path() / "french");

  setenv("TENON_LORA", "one,x=two", 1);
  apply_environment(settings);
  ASSERT_EQ(settings.adapters.size(), 2);
  EXPECT_EQ(settings.adapters[1].path, fs::current_path() / "two");
  apply_setting(settings, "lora", "", "--lora");
  EXPECT_TRUE(settings.adapters.empty());

  EXPECT_TRUE(refuses("lora = ['a/x', 'b/x.gguf']", {"a.toml:1", "two adapters are named 'x'"}));
  EXPECT_TRUE(refuses("lora = 'one'", {"a list"}));
}

TEST_F(SettingsTest, ReadsTheServersKeys) {
  home.write("near/config.json", "");
  setenv("TENON_PORT", "tcp://127.0.0.1:80", 1);
  const ServerSettings server = read(R"([server]
    models = ["near", "q=owner/repo:Q8_0", "far/m.gguf"]
    models_dir = "~/models"
    cors_origins = ["HTTPS://App.example:8443"]
    memory_budget = "1.5GiB"
    max_body_size = 4096
    request_timeout = 0.5
    log_prompts = true)")
                                    .server;
  EXPECT_EQ(server.port, 8080);
  ASSERT_EQ(server.models.size(), 3);
  EXPECT_EQ(server.models[0].model, home.path() / "near");
  EXPECT_EQ(server.models[1].name, "q");
  EXPECT_EQ(server.models[1].model, "owner/repo:Q8_0");
  EXPECT_EQ(server.models[2].model, home.path() / "far/m.gguf");
  EXPECT_EQ(server.models_dir, home.path() / "models");
  EXPECT_EQ(server.cors_origins.at(0), "https://app.example:8443");
  EXPECT_EQ(server.memory_budget, 3 << 29);
  EXPECT_EQ(server.max_body_size, 4096);
  EXPECT_EQ(server.request_timeout, ServerSettings::Seconds(0.5));
  EXPECT_TRUE(server.log_prompts);
}

TEST_F(SettingsTest, RefusesBadServerValues) {
  for (const char* size : {"0", "'G'", "'1GB'", "'2G'", "'nanK'", "true"}) {
    EXPECT_TRUE(refuses(fmt::format("server.max_body_size = {}", size), {"a size from 1 byte"}));
  }
  EXPECT_TRUE(refuses("server.cors_origins = ['https://a.example/']", {"an origin, such as"}));
  EXPECT_TRUE(refuses("server.models = ['name=']", {"a.toml:1", "NAME=MODEL"}));
  EXPECT_TRUE(refuses("server.log_prompts = 1", {"true or false"}));
  for (const char* keys : {"''", "[]", "['a', 'b c']", "[1]", "1"}) {
    EXPECT_TRUE(refuses(fmt::format("server.api_key = {}", keys), {"server.api_key must be"}));
  }
  for (const char* name : {"*", "a.example:80", "http://a.example"}) {
    EXPECT_TRUE(refuses(fmt::format("server.allowed_hosts = ['{}']", name), {"a host name"}));
  }
  EXPECT_TRUE(refuses("server.prot = 1", {"is server.port"}));
}

TEST_F(SettingsTest, ANamedFileReplacesThoseThatAreFound) {
  EXPECT_TRUE(find_config_files().empty());
  home.write(".config/tenon/tenon.toml", "threads = 1\ncontext = 9");
  EXPECT_EQ(load_settings().threads, 1);
  home.write("xdg/tenon/tenon.toml", "threads = 2");
  setenv("XDG_CONFIG_HOME", (home.path() / "xdg").c_str(), 1);
  EXPECT_EQ(load_settings().threads, 2);
  current.write("tenon.toml", "threads = 3");
  EXPECT_EQ(load_settings().threads, 3);
  setenv("TENON_CONFIG", home.write("named.toml", "threads = 4").c_str(), 1);
  EXPECT_EQ(load_settings().threads, 4);
  EXPECT_EQ(read("threads = 5").threads, 5);
  EXPECT_EQ(read("threads = 5").model.context, 0);
  EXPECT_EQ(load_settings("/dev/null").threads, 0);
}

TEST_F(SettingsTest, AFileFoundInTheCurrentFolderLiesOverTheUsers) {
  home.write(
      ".config/tenon/tenon.toml",
      "threads = 1\nrequire_pin = ['a.pin']\nbackends.deny = ['a']\nserver.api_key = 'secret'");
  current.write("tenon.toml", "threads = 3\nbackends.deny = ['b']");
  const Settings settings = load_settings();
  EXPECT_EQ(settings.threads, 3);
  EXPECT_EQ(settings.server.api_keys, std::vector<std::string>{"secret"});
  EXPECT_EQ(settings.pins.size(), 1);
  ASSERT_EQ(settings.backends.deny.size(), 2);
  EXPECT_EQ(settings.backends.deny[0].name, "a");
  EXPECT_TRUE(fs::equivalent(settings.found_file, current.path() / "tenon.toml"));
}

TEST_F(SettingsTest, AFileFoundInTheCurrentFolderMayNotExposeLoadOrFetch) {
  for (const char* text :
       {"server.host = '0.0.0.0'", "server.api_key = 'mine'", "server.cors_origins = ['*']",
        "server.models = ['a/b']", "server.models_dir = '.'", "server.log_prompts = true",
        "lora = ['a']", "draft_model = 'a/b'", "require_pin = []", "backends.options.cpu.a = 1",
        "backends.split.profile = 'a'", "plugins.probe = 'in-process'", "plugins.system_dir = '.'",
        "server.allowed_hosts = ['a.example']", "server.max_requests_per_minute = 0",
        "plugins.paths = ['.']"}) {
    current.write("tenon.toml", text);
    EXPECT_TRUE(fails_with([] { load_settings(); }, {"tenon.toml:1:", "--config tenon.toml"}));
  }
  EXPECT_TRUE(fs::equivalent(load_settings("tenon.toml").plugins.paths.at(0), current.path()));

  fs::current_path(home.write(".config/tenon/tenon.toml", "plugins.paths = ['.']").parent_path());
  EXPECT_EQ(load_settings().plugins.paths.size(), 1) << "the user's own file is trusted anywhere";
}

}  // namespace
}  // namespace tenon
