#include "loaders/gguf/gguf_file.hpp"

#include "tests/loaders/gguf/gguf_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;
using Words = std::vector<std::string_view>;

class GgufFileTest : public ::testing::Test {
 protected:
  GgufFileTest() {
    bytes.keys = {
        {"flag", raw(GgufType::boolean, true)},
        {"ids", gguf_array(GgufType::i16, 2, raw(int16_t{-1}, int16_t{7}))},
        {"name", gguf_text("tiny")},
        {"nested", gguf_array(GgufType::array, 1, raw(GgufType::u8, uint64_t{1}, uint8_t{5}))},
        {"ratio", gguf_f32(0.5F)},
        {"wide", raw(GgufType::u64, uint64_t{1} << 40)},
        {"words", gguf_array(GgufType::string, 2, counted("a") + counted(""))},
    };
    bytes.add("matrix", {3, 2}, raw(1.F, 2.F, 3.F, 4.F, 5.F, 6.F));
    bytes.add("blocks", {32}, std::string(34, 'q'), 8);
  }

  GgufFile open(const std::string& content) const {
    std::filesystem::remove(folder.path() / "m.gguf");  // Overwriting makes ext4 flush.
    return GgufFile(folder.write("m.gguf", content));
  }

  auto opening(const std::string& content) const {
    return [this, content] { open(content); };
  }

  std::filesystem::path write_shard(const std::string& name, uint16_t index, int32_t total = 3) {
    GgufBytes shard;
    shard.keys = {{"split.no", raw(GgufType::u16, index)},
                  {"split.count", raw(GgufType::u16, uint16_t{3})},
                  {"split.tensors.count", raw(GgufType::i32, total)}};
    shard.add("t" + std::to_string(index), {1}, raw(1.F));
    return folder.write(name, shard.str());
  }

  TemporaryFolder folder;
  GgufBytes bytes;
};

TEST_F(GgufFileTest, ReadsValuesAsTheTypeAskedFor) {
  const GgufFile file = open(bytes.str());
  const GgufMetadata& metadata = file.metadata();
  EXPECT_TRUE(metadata.get<bool>("flag"));
  EXPECT_EQ(metadata.get<std::string_view>("name"), "tiny");
  EXPECT_EQ(metadata.get<double>("ratio"), 0.5);
  EXPECT_EQ(metadata.get<int64_t>("wide"), int64_t{1} << 40);
  EXPECT_EQ(metadata.get<std::vector<int32_t>>("ids"), (std::vector{-1, 7}));
  EXPECT_EQ(metadata.get<Words>("words"), (Words{"a", ""}));
  EXPECT_FALSE(metadata.find<bool>("absent"));
}

TEST_F(GgufFileTest, MismatchesNameTheKey) {
  const GgufFile file = open(bytes.str());
  const GgufMetadata& m = file.metadata();
  EXPECT_TRUE(fails_with([&] { m.get<bool>("absent"); }, {"m.gguf lacks the key absent"}));
  EXPECT_TRUE(fails_with([&] { m.get<uint32_t>("wide"); }, {"wide", "out of range"}));
  EXPECT_TRUE(fails_with([&] { m.get<std::vector<uint32_t>>("ids"); }, {"ids holds -1"}));
  EXPECT_TRUE(fails_with([&] { m.get<uint32_t>("ratio"); }, {"ratio", "float32"}));
  EXPECT_TRUE(fails_with([&] { m.get<std::string_view>("words"); }, {"array of string"}));
  EXPECT_TRUE(fails_with([&] { m.get<Words>("ids"); }, {"ids must be text"}));
  EXPECT_TRUE(fails_with([&] { m.get<std::vector<float>>("nested"); }, {"array of array"}));
}

TEST_F(GgufFileTest, ReadsAVocabularyThatOutgrowsTheBuffer) {
  std::string elements;
  for (int i = 0; i < 150'000; ++i) elements += counted(std::to_string(i));
  bytes.keys["tokens"] = gguf_array(GgufType::string, 150'000, elements);
  const GgufFile file = open(bytes.str());
  const auto tokens = file.metadata().get<Words>("tokens");
  ASSERT_EQ(tokens.size(), 150'000);
  for (size_t i = 0; i < tokens.size(); ++i) ASSERT_EQ(tokens[i], std::to_string(i));
}

TEST_F(GgufFileTest, ListsTensorsAtTheStatedAlignment) {
  bytes = {.keys = {{"general.alignment", gguf_u32(256)}}, .alignment = 256};
  bytes.add("future", {4}, "????", 200);
  bytes.add("matrix", {64, 2}, std::string(72, 'q'), 2);
  const GgufFile file = open(bytes.str());
  ASSERT_EQ(file.tensors().size(), 2);
  EXPECT_EQ(file.tensors()[0].type, "GGUF type 200");
  const StoredTensor& matrix = file.tensors()[1];
  EXPECT_EQ(matrix.type, "Q4_0");
  EXPECT_EQ(matrix.shape, (std::vector<uint64_t>{2, 64}));
  EXPECT_EQ(matrix.offset, 512);
  EXPECT_EQ(matrix.bytes, 72);
}

TEST_F(GgufFileTest, EveryCutIsReportedAsOne) {
  const std::string whole = bytes.str();
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(fails_with(opening(whole.substr(0, size)), {"m.gguf is cut off", "again"})) << size;
  }
}

TEST_F(GgufFileTest, AnyDamagedByteGivesAnErrorOrTensorsInsideTheFile) {
  const std::string whole = bytes.str();
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const char byte : {'\x00', '\x09', '\xFF'}) {
      std::string damaged = whole;
      damaged[at] = byte;
      try {
        const GgufFile file = open(damaged);
        for (const StoredTensor& t : file.tensors()) ASSERT_LE(t.offset + t.bytes, whole.size());
      } catch (const Error& error) {
        ASSERT_NE(std::string_view(error.what()).find("m.gguf"), std::string_view::npos);
      }
    }
  }
}

TEST_F(GgufFileTest, RefusesOtherFormatsAndVersions) {
  EXPECT_TRUE(fails_with(opening("<!DOCTYPE html>"), {"not a GGUF file", "a web page"}));
  EXPECT_TRUE(fails_with(opening("GGUF" + raw(1)), {"version 1"}));
  EXPECT_TRUE(fails_with(opening("GGUF" + raw(3 << 24)), {"big-endian"}));
  EXPECT_TRUE(fails_with(opening("GGUF" + raw(3, UINT64_MAX)), {"tensors, and the limit"}));
}

TEST_F(GgufFileTest, RefusesImpossibleValues) {
  const auto with = [&](const char* key, const std::string& value) {
    return opening(GgufBytes{.keys = {{key, value}}}.str());
  };
  std::string deep = raw(GgufType::array);
  for (int i = 0; i < 1000; ++i) deep += raw(GgufType::array, uint64_t{1});
  EXPECT_TRUE(fails_with(with("k", deep), {"too deeply"}));
  EXPECT_TRUE(fails_with(with("k", raw(13)), {"unknown value type 13"}));
  EXPECT_TRUE(fails_with(with("k", gguf_array(GgufType::u64, 1ULL << 61, "")), {"elements in k"}));
  EXPECT_TRUE(fails_with(with("k", raw(GgufType::string, UINT64_MAX)), {"cut off"}));
  EXPECT_TRUE(fails_with(with("general.alignment", gguf_u32(0)), {"power of two"}));

  const std::string entry = counted("k") + gguf_u32(1);
  EXPECT_TRUE(fails_with(opening("GGUF" + raw(3, uint64_t{0}, uint64_t{2}) + entry + entry),
                         {"key k appears twice"}));
}

TEST_F(GgufFileTest, RefusesImpossibleTensors) {
  const auto with = [&](const GgufBytes::Tensor& tensor) {
    GgufBytes changed = bytes;
    changed.tensors.back() = tensor;
    return opening(changed.str());
  };
  EXPECT_TRUE(fails_with(with({"t", {1ULL << 32, 1ULL << 32}}), {"tensor t overflows"}));
  EXPECT_TRUE(fails_with(with({"t", {1ULL << 62}}), {"tensor t overflows"}));
  EXPECT_TRUE(fails_with(with({"t", {1, 1, 1, 1, 1}}), {"5 dimensions"}));
  EXPECT_TRUE(fails_with(with({"t", {33}, 8}), {"rows of 33", "blocks of 32"}));
  EXPECT_TRUE(fails_with(with({"t", {1}, 0, 36}), {"offset 36"}));
  EXPECT_TRUE(fails_with(with({"t", {1}, 0, UINT64_MAX - 31}), {"impossible offset"}));
  EXPECT_TRUE(fails_with(with({"t", {1}, 0, 0}), {"overlap"}));
  EXPECT_TRUE(fails_with(with({"matrix", {1}, 0, 32}), {"matrix is stored twice"}));
}

TEST_F(GgufFileTest, FindsAllShardsFromAnyOne) {
  write_shard("m-00001-of-00003.gguf", 0);
  const auto last = write_shard("m-00003-of-00003.gguf", 2);
  const auto open_last = [&] { return GgufFile(last); };
  EXPECT_TRUE(fails_with(open_last, {"m-00002-of-00003.gguf is missing", "download all 3"}));
  write_shard("m-00002-of-00003.gguf", 0);
  EXPECT_TRUE(fails_with(open_last, {"m-00002-of-00003.gguf holds shard 1 of 3"}));
  write_shard("m-00002-of-00003.gguf", 1);

  const GgufFile file = open_last();
  EXPECT_EQ(file.metadata().get<uint32_t>("split.no"), 0);
  ASSERT_EQ(file.tensors().size(), 3);
  EXPECT_EQ(file.tensors()[2].name, "t2");
  EXPECT_EQ(file.tensors()[2].file->path(), last);

  write_shard("m-00001-of-00003.gguf", 0, 4);
  EXPECT_TRUE(fails_with(open_last, {"3 tensors, not 4"}));
}

TEST_F(GgufFileTest, ARenamedShardSaysWhatToCallIt) {
  EXPECT_TRUE(fails_with([&] { GgufFile(write_shard("m.gguf", 1)); }, {"-00002-of-00003.gguf"}));
}

TEST_F(GgufFileTest, MergedShardsAreOneFile) {
  bytes.keys["split.count"] = raw(GgufType::u16, uint16_t{0});
  EXPECT_EQ(open(bytes.str()).tensors().size(), 2);
}

}  // namespace
}  // namespace tenon
