// The calls of <tenon/tools.hpp>. The command line's tests check their results in depth.

#include <cmath>
#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>

#include <tenon/tools.hpp>

#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;
using Items = std::vector<api::Item>;
using Json = nlohmann::json;

::testing::AssertionResult refused(const std::function<void()>& action, std::string_view fragment) {
  return throws(action, TENON_ERROR_INVALID_ARGUMENT, fragment);
}

bool cancel(const tenon_progress& /*progress*/) { return false; }

class Tools : public ::testing::Test {
 protected:
  api::OnProgress record() {
    return [this](const tenon_progress& progress) {
      stages.insert(progress.stage);
      return true;
    };
  }

  /// A PEFT adapter of rank 1 on one matrix, with `value` throughout its factors.
  std::string write_adapter(const std::string& name, float value) const {
    constexpr uint64_t size = TinyModel::hidden;
    const std::string stem = "base_model.model.model.layers.0.self_attn.q_proj.lora_";
    Json table;
    table[stem + "A.weight"] = {
        {"dtype", "F32"}, {"shape", {1, size}}, {"data_offsets", {0, 4 * size}}};
    table[stem + "B.weight"] = {
        {"dtype", "F32"}, {"shape", {size, 1}}, {"data_offsets", {4 * size, 8 * size}}};
    const std::string header = table.dump();
    const uint64_t length = header.size();
    const std::vector<float> factors(2 * size, value);
    work.write(name + "/adapter_model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
                   std::string(reinterpret_cast<const char*>(factors.data()), 8 * size));
    work.write(name + "/adapter_config.json",
               R"({"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["q_proj"]})");
    return work.path() / name;
  }

  const api::Runtime runtime{runtime_options()};
  const TinyModelFolder folder{{.script = "ok", .generation_config = R"({"do_sample": false})"}};
  const std::string model = folder.path();
  const TemporaryFolder work;
  const std::string out = work.path() / "out";
  std::set<tenon_load_stage> stages;
};

TEST_F(Tools, SettingsAreReadBackWithoutARuntime) {
  const std::string file = work.write("a.toml", R"(
      lora = ["lr=0.1/", "terse=b.gguf"]
      threads = 3
      server = {max_body_size = "2M", heartbeat = 0.25, allowed_hosts = ["A.example", "b"]})");
  const size_t threads = count_own("task");
  const api::Settings settings(
      {.config_file = file, .settings = {{"threads", "5"}, {"server.models_dir", "/\xFF"}}});
  EXPECT_LE(count_own("task"), threads);
  EXPECT_EQ(settings.value("threads"), "5");
  EXPECT_EQ(settings.value("kv_type"), "f16");
  EXPECT_EQ(settings.value("server.max_body_size"), "2097152");
  EXPECT_EQ(settings.value("server.heartbeat"), "0.25");
  EXPECT_EQ(settings.value("server.models_dir"), "/\xFF");
  EXPECT_EQ(settings.value("server.memory_budget"), std::nullopt);
  EXPECT_EQ(settings.values("server.allowed_hosts"), (Items{{"", "a.example"}, {"", "b"}}));
  EXPECT_EQ(settings.values("lora"),
            (Items{{"lr", work.path() / "0.1/"}, {"terse", work.path() / "b.gguf"}}));
  EXPECT_TRUE(refused([&] { settings.value("treads"); }, "nearest valid key is threads"));
  EXPECT_TRUE(throws([&] { settings.value("backends.place"); }, TENON_ERROR_UNSUPPORTED, "table"));
  EXPECT_TRUE(
      refused([] { api::Settings({.settings = {{"threads", "x"}}}).value(""); }, "integer"));
}

TEST_F(Tools, PlacementRulesAreASettingOfOneModel) {
  const api::Setting rule{"backends.place", R"([{ops = ["norm"], layers = "1", backend = "cpu"}])",
                          "my rule"};
  const Json report =
      Json::parse(runtime.load_model(model, {.settings = {rule}}).explain(TENON_REPORT_JSON));
  size_t ruled = 0;
  for (const Json& row : report["ops"]) {
    const bool is_ruled = row["op"] == "norm" && row["layers"] == "1";
    EXPECT_EQ(row["device"] != "reference", is_ruled) << row.dump();
    EXPECT_EQ(row["rule"] == "my rule", is_ruled) << row.dump();
    ruled += is_ruled ? 1 : 0;
  }
  EXPECT_GT(ruled, 0);
  EXPECT_EQ(runtime.load_model(model).info().backend_count, 1);
}

TEST_F(Tools, TheCacheIsListedAndRemovedFrom) {
  const std::string commit(40, 'a');
  work.write("models--a--b/refs/main", commit);
  const fs::path file = work.write("models--a--b/snapshots/" + commit + "/m-Q8_0.gguf", "12345");
  setenv("HF_HUB_CACHE", work.path().c_str(), 1);
  const Json cache = Json::parse(api::hub_list(runtime));
  EXPECT_EQ(cache["folder"], work.path().string());
  EXPECT_EQ(cache["repositories"].at(0)["models"].at(0)["name"], "a/b:Q8_0");
  EXPECT_EQ(api::model_locate(runtime, "a/b:Q8_0"), file);
  EXPECT_TRUE(refused([&] { api::hub_pull(runtime, "a/b:Q8_0"); }, "OFFLINE"));
  EXPECT_TRUE(refused([&] { api::hub_pull(runtime, model); }, "nothing to pull"));

  const std::string plan = api::hub_remove(runtime, "a/b:Q8_0", TENON_REMOVE_DRY_RUN);
  EXPECT_EQ(Json::parse(plan), Json::parse(R"({"bytes": 5, "weight_files": ["m-Q8_0.gguf"]})"));
  EXPECT_TRUE(throws([&] { api::hub_remove(runtime, "a/b", 2); }, TENON_ERROR_UNSUPPORTED, "0x2"));
  EXPECT_TRUE(fs::exists(file));
  EXPECT_EQ(api::hub_remove(runtime, "a/b:Q8_0"), plan);
  EXPECT_FALSE(fs::exists(file));
  EXPECT_TRUE(throws([&] { api::hub_remove(runtime, "a/c"); }, TENON_ERROR_NOT_FOUND, "a/c"));
  unsetenv("HF_HUB_CACHE");
}

TEST_F(Tools, ModelsAreFoundAndNamed) {
  const fs::path split = work.write("big-00001-of-00002.gguf", "");
  work.write("big-00002-of-00002.gguf", "");
  work.write("mmproj.gguf", "");
  const fs::path repo = work.write("owner/r\xFF/config.json", "").parent_path();
  work.write("too/far/down/config.json", "");
  EXPECT_EQ(api::model_search(work.path()), (Items{{"big", split}, {"owner/r\xFF", repo}}));
  EXPECT_EQ(api::model_short_name(split), "big");
  EXPECT_EQ(api::model_short_name(repo / ""), "r\xFF");
  EXPECT_EQ(api::model_short_name("a/b:Q8_0"), "a/b:Q8_0");
  EXPECT_TRUE(throws([&] { api::model_short_name(out); }, TENON_ERROR_NOT_FOUND, "no such file"));
  EXPECT_TRUE(throws([&] { api::model_search(out); }, TENON_ERROR_NOT_FOUND, "cannot read"));
}

TEST_F(Tools, AModelsFilesAreListed) {
  const std::string adapter = write_adapter("a", 1);
  const std::string config = work.write("a.toml", "require_pin = ['m.pin']");
  const Items files = api::model_list_files(api::Runtime({.config_file = config}), model,
                                            {.settings = {{"lora", adapter}}});
  for (const api::Item& item : Items{{"model", model + "/model.safetensors"},
                                     {"model", model + "/tokenizer.json"},
                                     {"adapter", adapter + "/adapter_config.json"},
                                     {"pin", work.path() / "m.pin"},
                                     {"config", config}}) {
    EXPECT_EQ(std::ranges::count(files, item), 1) << item.value;
  }
}

TEST_F(Tools, InspectingReportsAFaultWithoutFailing) {
  const Json report = Json::parse(api::model_inspect(runtime, model));
  EXPECT_EQ(report["architecture"], "llama");
  EXPECT_EQ(report["shape"]["layers"], 2);
  EXPECT_EQ(report["types"]["F32"]["tensors"], report["tensors"].size());
  EXPECT_EQ(report["runs"], true);
  EXPECT_EQ(report["chat_template"], TinyModel().chat_template);
  EXPECT_EQ(runtime.load_tokenizer(model).chat_template(), TinyModel().chat_template);

  const Json stranded =
      Json::parse(api::model_inspect(runtime, model, {.settings = {{"backend", "nonesuch"}}}));
  EXPECT_EQ(stranded["runs"], false);
  EXPECT_NE(stranded["load_error"].dump().find("nonesuch"), std::string::npos);
  EXPECT_TRUE(refused([&] { api::model_inspect(runtime, model, {.settings = {{"x", "1"}}}); },
                      "unknown key"));
}

TEST_F(Tools, APinCoversTheAdaptersAndSeesAChange) {
  const api::LoadOptions options{.on_progress = record(),
                                 .settings = {{"lora", write_adapter("a", 1)}}};
  api::pin_write(runtime, model, out, options);
  api::pin_check(runtime, model, out, options);
  EXPECT_EQ(stages, std::set<tenon_load_stage>{TENON_LOAD_VERIFYING});
  EXPECT_TRUE(refused([&] { api::pin_check(runtime, model, out); }, "the others too"));
  write_adapter("a", 2);
  EXPECT_TRUE(throws([&] { api::pin_check(runtime, model, out, options); },
                     TENON_ERROR_INVALID_FILE, "adapter_model.safetensors"));
}

TEST_F(Tools, AModelIsCalibratedQuantizedAndRun) {
  const std::string imatrix = work.path() / "imatrix.gguf";
  const Json collected = Json::parse(api::imatrix_collect(
      runtime, model, imatrix,
      {.on_progress = record(), .text = "The sky is blue.", .window = 8, .max_tokens = 12}));
  EXPECT_EQ(collected["tokens"], 12);
  EXPECT_GE(collected["matrices"], 2 * 7);

  const Json report = Json::parse(api::quantize(runtime, model, out,
                                                {.on_progress = record(),
                                                 .type = "q8_0",
                                                 .imatrix = imatrix,
                                                 .tensor_types = {{"*.attn_v.*", "q4_0"}}}));
  EXPECT_EQ(report["types"]["Q4_0"]["tensors"], 2);
  const Json inspected = Json::parse(api::model_inspect(runtime, out));
  EXPECT_EQ(report["types"], inspected["types"]);
  EXPECT_EQ(report["elements"], inspected["elements"]);
  EXPECT_EQ(generate(runtime.load_model(out), greeting).text(), "ok");
  EXPECT_EQ(stages, (std::set<tenon_load_stage>{TENON_LOAD_PACKING, TENON_LOAD_QUANTIZING,
                                                TENON_LOAD_CALIBRATING}));
  EXPECT_EQ(std::ranges::count(api::quantize_list_types(), api::Item{"Q4_K_M", "q4_k"}), 1);
}

TEST_F(Tools, AdaptersAreMergedByTheirWeights) {
  const std::vector<std::string> adapters{write_adapter("a", 0.25F), write_adapter("b", 0.5F)};
  const Json report = Json::parse(
      api::adapter_merge(runtime, adapters, out, {.on_progress = record(), .weights = {0, 1}}));
  EXPECT_EQ(report["matrices"], 1);
  EXPECT_EQ(report["rank"], 2);
  EXPECT_EQ(stages, std::set<tenon_load_stage>{TENON_LOAD_MERGING});

  const auto logits_with = [&](const std::string& adapter) {
    std::vector<float> logits;
    const auto keep = [&](uint32_t /*position*/, std::span<const float> row) {
      logits.assign(row.begin(), row.end());
      return true;
    };
    runtime.load_model(TinyModelFolder().path(), {.settings = {{"lora", "x=" + adapter}}})
        .generate(greeting, {.prompt_only = true, .adapter = "x"}, {.on_logits = keep})
        .wait();
    return logits;
  };
  EXPECT_EQ(logits_with(out), logits_with(adapters[1]));
  EXPECT_NE(logits_with(out), logits_with(adapters[0]));
}

TEST_F(Tools, ACancelledCallLeavesNoFile) {
  const std::vector<std::string> adapters{write_adapter("a", 1), write_adapter("b", 2)};
  const auto until_calibrating = [](const tenon_progress& progress) {
    return progress.stage != TENON_LOAD_CALIBRATING;
  };
  for (const std::function<void()>& call : std::initializer_list<std::function<void()>>{
           [&] { api::quantize(runtime, model, out, {cancel}); },
           [&] { api::imatrix_collect(runtime, model, out, {cancel, "text"}); },
           [&] { api::imatrix_collect(runtime, model, out, {until_calibrating, "text"}); },
           [&] { api::pin_write(runtime, model, out, {cancel}); },
           [&] { api::adapter_merge(runtime, adapters, out, {cancel}); },
           [&] { api::plugin_check(runtime, "cpu", {cancel}); }}) {
    EXPECT_TRUE(throws(call, TENON_ERROR_CANCELLED, ""));
    EXPECT_EQ(std::distance(fs::directory_iterator(work.path()), {}), 2);
  }
}

TEST_F(Tools, BadArgumentsAreNamed) {
  const std::vector<std::string> two{write_adapter("a", 1), write_adapter("b", 2)};
  const auto merge = [&](const api::MergeOptions& options, std::string_view fragment) {
    return refused([&] { api::adapter_merge(runtime, two, out, options); }, fragment);
  };
  EXPECT_TRUE(merge({.method = 3}, "method 3"));
  EXPECT_TRUE(merge({.weights = {1, NAN}}, "finite"));
  EXPECT_TRUE(merge({.position = 0.5}, "only for SLERP"));
  EXPECT_TRUE(merge({.density = 0.5}, "only for TIES"));
  EXPECT_TRUE(merge({.rank = 5000}, "at most 4096"));
  EXPECT_TRUE(merge({.method = TENON_MERGE_TIES}, "above 0"));
  EXPECT_TRUE(merge({.method = TENON_MERGE_SLERP, .position = 2}, "from 0 to 1"));
  EXPECT_TRUE(merge({.method = TENON_MERGE_SLERP, .weights = {1, 1}}, "no weights"));

  EXPECT_TRUE(refused([&] { api::quantize(runtime, model, ""); }, "out is empty"));
  EXPECT_TRUE(refused([&] { api::quantize(runtime, model, out, {.type = "Q9"}); }, "Q4_K_M"));
  EXPECT_TRUE(refused([&] { api::quantize(runtime, model, model + "/config.json"); }, "overwrite"));
  const std::string text = work.write("text", "a");
  EXPECT_TRUE(
      refused([&] { api::imatrix_collect(runtime, model, text, {{}, "a", text}); }, "overwrite"));
  EXPECT_TRUE(
      refused([&] { api::imatrix_collect(runtime, model, out, {.text = "a", .window = 999}); },
              "context holds 256"));
  tenon_string json{};
  EXPECT_TRUE(is_error(tenon_imatrix_collect(runtime.get(), "a", "b", nullptr, &json),
                       TENON_ERROR_INVALID_ARGUMENT, "options is null"));
  EXPECT_TRUE(is_error(tenon_quantize(nullptr, "a", "b", nullptr, &json),
                       TENON_ERROR_INVALID_ARGUMENT, "runtime is null"));
  const auto reenter = [&](const tenon_progress&) { return !api::hub_list(runtime).empty(); };
  EXPECT_TRUE(refused([&] { api::pin_write(runtime, model, out, {reenter}); }, "from a callback"));
  EXPECT_FALSE(fs::exists(out));
}

TEST_F(Tools, APluginIsCheckedCaseByCaseOrOnAModel) {
  std::vector<std::string> announced;
  const auto note = [&](const tenon_progress& progress) {
    announced.emplace_back(progress.file);
    return progress.stage == TENON_LOAD_CHECKING;
  };
  const Json report = Json::parse(api::plugin_check(runtime, "cpu", {note, "add/plain/accuracy"}));
  EXPECT_EQ(report["passed"], true);
  EXPECT_EQ(report["ops"].at(0)["op"], "add");
  EXPECT_EQ(report["cases"].at(0)["outcome"], "passed");
  EXPECT_EQ(std::ranges::count(announced, "add/plain/accuracy"), 1);
  EXPECT_EQ(announced.back(), "");

  const Json run = Json::parse(api::plugin_check(runtime, "cpu", {.model = model}));
  EXPECT_TRUE(run["passed"] == true && run["divergence"].is_null() && run["checked"] > 0);
  EXPECT_TRUE(refused([&] { api::plugin_check(runtime, "cpu", {.device = 1}); }, "last device"));
  EXPECT_TRUE(refused([&] { api::plugin_check(runtime, "cpu", {{}, "add", model}); }, "not both"));
}

TEST_F(Tools, APluginIsInstalledAndRemoved) {
  std::string source;
  for (const Json& plugin : Json::parse(runtime.list_plugins())) {
    if (plugin["name"] == "reference") source = plugin["manifest"];
  }
  const api::Runtime installer(runtime_options({{"plugins.system_dir", work.path()}}));
  const Json copy = Json::parse(api::plugin_install(installer, source, TENON_PLUGIN_SYSTEM));
  const fs::path manifest = work.path() / "reference.toml";
  EXPECT_EQ(copy["name"], "reference");
  EXPECT_TRUE(fs::exists(manifest));
  EXPECT_TRUE(throws([&] { api::plugin_remove(installer, "reference"); }, TENON_ERROR_NOT_FOUND,
                     "not installed"));
  EXPECT_EQ(
      Json::parse(api::plugin_remove(installer, "reference", TENON_PLUGIN_SYSTEM))["manifest"],
      manifest.string());
  EXPECT_FALSE(fs::exists(manifest));
}

TEST_F(Tools, StartingTheBackendsFailsAsALoadWould) {
  runtime.start_backends();
  const api::Runtime stranded(runtime_options({{"backend", "nonesuch"}}));
  EXPECT_TRUE(throws([&] { stranded.start_backends(); }, TENON_ERROR_NOT_FOUND, "nonesuch"));
}

TEST(Score, IsTheLogSoftmaxAndTheDivergence) {
  const std::vector<float> row{0, std::log(3.0F)};
  const std::vector<float> even{1, 1};
  const tenon_score alone = api::score_token(row, 1);
  EXPECT_NEAR(alone.logprob, std::log(0.75), 1e-7);
  EXPECT_EQ(alone.kl_divergence, 0);

  const tenon_score both = api::score_token(row, 0, even);
  EXPECT_NEAR(both.reference_logprob, std::log(0.5), 1e-15);
  EXPECT_NEAR(both.kl_divergence, 0.5 * std::log(0.5 / 0.25) + 0.5 * std::log(0.5 / 0.75), 1e-7);
  EXPECT_FALSE(both.same_top_token);
  EXPECT_TRUE(api::score_token(row, 0, row).same_top_token);
  EXPECT_TRUE(refused([&] { api::score_token(row, 2); }, "outside the vocabulary"));
  EXPECT_TRUE(
      throws([] { api::score_token(std::vector{0.0F, NAN}, 0); }, TENON_ERROR_BACKEND, "NaN"));
}

}  // namespace
}  // namespace tenon::testing
