#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

class Embedding : public ::testing::Test {
 protected:
  static api::Model load_embedder() {
    const TinyModelFolder folder;
    folder.write("modules.json", R"([{"type": "models.Pooling", "path": "pooling"}])");
    std::filesystem::create_directory(folder.path() / "pooling");
    folder.write("pooling/config.json", R"({"pooling_mode": "mean", "include_prompt": false})");
    folder.write("sentence_bert_config.json", R"({"max_seq_length": 6})");
    folder.write("config_sentence_transformers.json",
                 R"({"prompts": {"query": "q:"}, "default_prompt_name": "query"})");
    return api::Runtime(runtime_options()).load_model(folder.path());
  }

  api::Callbacks keeper() {
    return {.on_embedding = [this](std::span<const float> values) {
      vectors_.emplace_back(values.begin(), values.end());
      return true;
    }};
  }

  const api::Model model_ = load_embedder();
  std::vector<std::vector<float>> vectors_;
};

TEST_F(Embedding, ATextGetsItsPromptAndIsCut) {
  const api::EmbedInput input = model_.prepare_embedding("abcde");
  EXPECT_EQ(input.ids, (Tokens{TinyModel::bos, 'q', ':', 'a', 'b', 'c'}));
  EXPECT_EQ(input.cut_tokens, 2);
  EXPECT_EQ(input.unpooled_tokens, 3);

  const api::EmbedInput bare = model_.prepare_embedding("a", "");
  EXPECT_EQ(bare.ids, (Tokens{TinyModel::bos, 'a'}));
  EXPECT_EQ(bare.cut_tokens + bare.unpooled_tokens, 0);
  EXPECT_TRUE(throws([&] { model_.prepare_embedding("a", "passage"); },
                     TENON_ERROR_INVALID_ARGUMENT, "it has query"));
}

TEST_F(Embedding, IdsAreCutWhicheverCallTakesThem) {
  const Tokens ids = model_.tokenizer().tokenize("abcdefgh");
  EXPECT_EQ(model_.embed(ids, keeper()).wait().prompt_tokens, 6);
  model_.embed_prepared(model_.prepare_embedding(ids), keeper()).wait();
  model_.embed_prepared(model_.prepare_embedding("abcde", ""), keeper()).wait();
  ASSERT_EQ(vectors_.size(), 3);
  EXPECT_EQ(vectors_[0], vectors_[2]);
  EXPECT_EQ(vectors_[1], vectors_[2]);
}

TEST_F(Embedding, AVectorCanBePolledFor) {
  const Tokens ids = model_.tokenizer().tokenize("ab");
  model_.embed(ids, keeper()).wait();
  const api::EventQueue queue;
  const api::Request request = model_.embed(ids, queue.events());
  EXPECT_EQ(queue.poll().kind, TENON_EVENT_START);
  const tenon_event event = queue.poll();
  EXPECT_EQ(event.kind, TENON_EVENT_EMBEDDING);
  EXPECT_EQ(std::vector(event.values, event.values + event.count), vectors_.at(0));
}

TEST_F(Embedding, IdsOfAnotherTokenizerAreRefused) {
  EXPECT_TRUE(throws([&] { model_.prepare_embedding(Tokens{'a'}); }, TENON_ERROR_INVALID_ARGUMENT,
                     "do not begin with <s>"));
}

}  // namespace
}  // namespace tenon::testing
