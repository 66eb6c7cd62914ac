#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

class Reranking : public ::testing::Test {
 protected:
  static api::Model load_reranker() {
    const TinyModelFolder folder;
    folder.write("modules.json", R"([{"type": "modules.LogitScore", "path": "score"}])");
    std::filesystem::create_directory(folder.path() / "score");
    folder.write("score/config.json", R"({"true_token_id": 7, "false_token_id": 40})");
    folder.write("chat_template.jinja", "{% for m in messages %}{{ m.content }};{% endfor %}");
    return api::Runtime(runtime_options()).load_model(folder.path());
  }

  const api::Model model_ = load_reranker();
  const std::vector<std::string> documents_{"a cat", "", "a dog"};
};

TEST_F(Reranking, APreparedPairGetsTheScoreOfTheBlockingCall) {
  const std::vector<float> scores = model_.rerank("who", documents_);
  EXPECT_NE(scores.at(0), scores.at(2));

  std::vector<float> prepared;
  const auto keep = [&](std::span<const float> values) {
    prepared.insert(prepared.end(), values.begin(), values.end());
    return true;
  };
  for (const std::string& document : documents_) {
    model_.embed_prepared(model_.prepare_pair({"who", document}), {.on_embedding = keep}).wait();
  }
  EXPECT_EQ(prepared, scores);
}

TEST_F(Reranking, NoDocumentsGetNoScores) { EXPECT_TRUE(model_.rerank("who", {}).empty()); }

TEST_F(Reranking, OnlyARerankerReranks) {
  const TinyModelFolder folder;
  const api::Model model = api::Runtime(runtime_options()).load_model(folder.path());
  EXPECT_TRUE(model_.info().is_reranker);
  EXPECT_FALSE(model.info().is_reranker);
  EXPECT_TRUE(
      throws([&] { model.rerank("who", documents_); }, TENON_ERROR_INVALID_ARGUMENT, "reranker"));
}

}  // namespace
}  // namespace tenon::testing
