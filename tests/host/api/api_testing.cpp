#include "tests/host/api/api_testing.hpp"

#include <cstdlib>
#include <numeric>
#include <thread>

namespace tenon::testing {
namespace {

/// Hides the user's own settings, plugins and probe cache.
class IsolatedUser : public ::testing::Environment {
 public:
  void SetUp() override {
    for (const char* name : {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "HF_HOME"}) {
      setenv(name, home_.path().c_str(), 1);
    }
    setenv("HF_HUB_OFFLINE", "1", 1);
    std::vector<std::string> ours;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      if (text.starts_with("TENON_")) ours.emplace_back(text.substr(0, text.find('=')));
    }
    for (const std::string& name : ours) unsetenv(name.c_str());
    setenv("TENON_PLUGIN_TUNE", "false", 1);
  }

 private:
  TemporaryFolder home_;
};

[[maybe_unused]] const auto* const isolated = ::testing::AddGlobalTestEnvironment(new IsolatedUser);

::testing::AssertionResult matches(const api::Error& error, tenon_error_kind kind,
                                   std::string_view fragment) {
  if (error.kind() == kind && std::string(error.what()).find(fragment) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "kind " << error.kind() << ": " << error.what();
}

}  // namespace

api::RuntimeOptions runtime_options(const std::vector<api::Setting>& settings) {
  api::RuntimeOptions options{.settings = {{"backend", "reference"}, {"threads", "2"}}};
  options.settings.insert(options.settings.end(), settings.begin(), settings.end());
  return options;
}

api::Model load(const TinyModel& model, const std::vector<api::Setting>& settings) {
  return api::Runtime(runtime_options(settings)).load_model(TinyModelFolder(model).path());
}

std::string Reply::text() const {
  return std::accumulate(pieces.begin(), pieces.end(), std::string());
}

api::Callbacks Reply::callbacks() {
  return {.on_token =
              [this](api::Token token, std::string_view text) {
                tokens.push_back(token);
                pieces.emplace_back(text);
                return true;
              },
          .on_finish = [this](const api::Result& given, const api::Error*) { result = given; }};
}

Reply generate(const api::Model& model, const Tokens& prompt, const api::GenerateOptions& options) {
  Reply reply;
  model.generate(prompt, options, reply.callbacks()).wait();
  return reply;
}

std::vector<float> logits_of(const api::Model& model, const Tokens& ids) {
  std::vector<float> logits;
  const auto append = [&](uint32_t position, std::span<const float> row) {
    EXPECT_EQ(logits.size(), size_t{position} * TinyModel::vocabulary);
    logits.insert(logits.end(), row.begin(), row.end());
    return true;
  };
  model.logits(ids, {.on_logits = append}).wait();
  return logits;
}

TinyModel endless() {
  return {.context = 1 << 20,
          .script = "ab",
          .repeats_script = true,
          .generation_config = R"({"do_sample": false})"};
}

::testing::AssertionResult is_error(tenon_error* owned, tenon_error_kind kind,
                                    std::string_view fragment) {
  const api::Error error(owned);
  tenon_error_release(owned);
  return matches(error, kind, fragment);
}

::testing::AssertionResult throws(const std::function<void()>& action, tenon_error_kind kind,
                                  std::string_view fragment) {
  try {
    action();
  } catch (const api::Error& error) {
    return matches(error, kind, fragment);
  }
  return ::testing::AssertionFailure() << "it did not throw";
}

size_t count_own(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator("/proc/self/" + folder), {});
}

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 60'000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace tenon::testing
