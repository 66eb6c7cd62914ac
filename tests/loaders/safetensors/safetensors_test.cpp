#include "loaders/safetensors/safetensors.hpp"

#include "tests/loaders/safetensors/safetensors_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;

class SafetensorsTest : public ::testing::Test {
 protected:
  auto reading(const std::string& content) const {
    return [this, content] { read_safetensors_file(folder.write("m.safetensors", content)); };
  }

  auto reading_folder() const {
    return [this] { return read_safetensors_folder(folder.path()); };
  }

  void write_index(const std::string& homes) const {
    folder.write("model.safetensors.index.json", R"({"weight_map": {)" + homes + "}}");
  }

  TemporaryFolder folder;
  std::string whole = safetensors_bytes({{"b", "1, 2", "abcd", "BF16"}, {"a", "", "efgh"}});
};

TEST_F(SafetensorsTest, ListsTensorsByName) {
  const auto tensors = read_safetensors_file(folder.write("m", whole));
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors[0].name, "a");
  EXPECT_EQ(tensors[1].type, "BF16");
  EXPECT_EQ(tensors[1].shape, (std::vector<uint64_t>{1, 2}));
  EXPECT_EQ(whole.substr(tensors[1].offset, tensors[1].bytes), "abcd");
}

TEST_F(SafetensorsTest, EveryCutIsReportedAsOne) {
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(fails_with(reading(whole.substr(0, size)),
                           {"m.safetensors is cut off", "download it again"}))
        << size;
  }
}

TEST_F(SafetensorsTest, RefusesOtherFiles) {
  EXPECT_TRUE(fails_with(reading("<!DOCTYPE html><html>"), {"not a safetensors", "a web page"}));
  EXPECT_TRUE(fails_with(reading(std::string(8, '\xFF') + "{}"), {"not a safetensors file"}));
  EXPECT_TRUE(fails_with(reading(safetensors_bytes("{?}", "")), {"header of", "not valid JSON"}));
}

TEST_F(SafetensorsTest, RefusesImpossibleEntries) {
  const auto with = [&](std::string_view shape, std::string_view offsets) {
    const std::string header = fmt::format(
        R"({{"s": {{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}},
             "t": {{"dtype": "F32", "shape": {}, "data_offsets": {}}}}})",
        shape, offsets);
    return reading(safetensors_bytes(header, "12345678"));
  };
  EXPECT_TRUE(
      fails_with(reading(safetensors_bytes(R"({"t": 1})", "")), {"t is 1, but must be an object"}));
  for (const char* shape : {"[-1]", "[1.5]", "1", "[[1]]"}) {
    EXPECT_TRUE(fails_with(with(shape, "[4, 8]"), {"t.shape", "must be"})) << shape;
  }
  for (const char* range : {"[8, 4]", "[4]", "[18446744073709551611, 18446744073709551615]"}) {
    EXPECT_TRUE(fails_with(with("[1]", range), {"t.data_offsets", "must be"})) << range;
  }
  EXPECT_TRUE(fails_with(with("[2]", "[4, 8]"), {"t has 4 bytes"}));
  EXPECT_TRUE(fails_with(with("[4294967296, 4294967296]", "[4, 4]"), {"t has 0 bytes"}));
  EXPECT_TRUE(fails_with(with("[1]", "[0, 4]"), {"overlap"}));
}

TEST_F(SafetensorsTest, FollowsTheIndexThroughLinks) {
  write_index(R"("a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors")");
  folder.write("blobs/0f", whole);
  std::filesystem::create_symlink("blobs/0f", folder.path() / "1.safetensors");
  EXPECT_TRUE(fails_with(reading_folder(), {"2.safetensors is missing", "download all 2"}));
  folder.write("2.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(fails_with(reading_folder(), {"2.safetensors is a Git LFS pointer"}));
  folder.write("2.safetensors", whole);
  EXPECT_TRUE(fails_with(reading_folder(), {"2.safetensors lacks tensor c"}));
  folder.write("2.safetensors", safetensors_bytes({{"c", "1", "1234"}, {"a", "1", "1234"}}));
  EXPECT_TRUE(fails_with(reading_folder(), {"tensor a is stored twice"}));
  folder.write("2.safetensors", safetensors_bytes({{"c", "1", "1234"}}));
  EXPECT_EQ(reading_folder()().size(), 3);
}

TEST_F(SafetensorsTest, TheIndexCannotLeaveItsFolder) {
  for (const std::string home : {R"("../m.safetensors")", R"("/m")", R"("")", "7"}) {
    write_index(R"("a": )" + home);
    EXPECT_TRUE(fails_with(reading_folder(), {"weight_map.a is " + home + ", but must be"}));
  }
}

TEST_F(SafetensorsTest, SaysWhyAFolderHasNoWeights) {
  EXPECT_TRUE(fails_with(reading_folder(), {"has no weights"}));
  folder.write("pytorch_model.bin", "");
  EXPECT_TRUE(fails_with(reading_folder(), {"pickles", "save them as safetensors"}));
  write_index("");
  EXPECT_TRUE(fails_with(reading_folder(), {"has no weight_map"}));
}

}  // namespace
}  // namespace tenon
