#include "loaders/files/file.hpp"

#include <atomic>
#include <thread>
#include <vector>

#include <sys/stat.h>

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using testing::fails_with;

class FileTest : public ::testing::Test {
 protected:
  testing::TemporaryFolder folder;
};

std::string read(const File& file, uint64_t offset, size_t length) {
  std::string text(length, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST_F(FileTest, ThreadsReadWithoutDisturbingEachOther) {
  const std::string content = "0123456789";
  const File file(folder.write("a", content));
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (size_t offset = 0; offset < 4; ++offset) {
    threads.emplace_back([&, offset] {
      for (int i = 0; i < 500; ++i) wrong += read(file, offset, 5) != content.substr(offset, 5);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
}

TEST_F(FileTest, EachKindOfNonFileHasItsOwnMessage) {
  const auto opening = [&](const char* name) { return [=, this] { File(folder.path() / name); }; };
  folder.write("folder/a", "");
  folder.write("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  std::filesystem::create_symlink("gone", folder.path() / "link");
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);

  EXPECT_TRUE(fails_with(opening("absent"), {"absent does not exist"}));
  EXPECT_TRUE(fails_with(opening("folder"), {"is a folder"}));
  EXPECT_TRUE(fails_with(opening("pointer"), {"pointer is a Git LFS pointer", "git lfs pull"}));
  EXPECT_TRUE(fails_with(opening("link"), {"link is a link to a file that does not exist"}));
  EXPECT_TRUE(fails_with(opening("pipe"), {"not a regular file"}));
  EXPECT_TRUE(is_present(folder.path() / "link"));
  EXPECT_FALSE(is_present(folder.path() / "absent"));
}

TEST_F(FileTest, RangesAreCheckedWithoutOverflow) {
  const File file(folder.write("a", "0123"));
  file.require(4, 0, "nothing");
  EXPECT_TRUE(fails_with([&] { file.require(2, 3, "tensor x"); }, {"cut off", "tensor x"}));
  EXPECT_TRUE(fails_with([&] { file.require(2, UINT64_MAX, "x"); }, {"cut off"}));
  EXPECT_TRUE(fails_with([&] { read(file, UINT64_MAX, 2); }, {"cut off"}));
}

TEST_F(FileTest, ShrinkingAfterOpeningIsAnError) {
  const File file(folder.write("a", "0123456789"));
  std::filesystem::resize_file(file.path(), 3);
  EXPECT_TRUE(fails_with([&] { read(file, 0, 8); }, {"cut off while"}));
}

TEST_F(FileTest, TextLosesItsByteOrderMarkAndHasALimit) {
  EXPECT_EQ(read_text_file(folder.write("a", "\xEF\xBB\xBFhi\r\n"), 7), "hi\r\n");
  EXPECT_EQ(read_text_file(folder.write("b", ""), 0), "");
  EXPECT_TRUE(fails_with([&] { read_text_file(folder.write("c", "abc"), 2); }, {"too large"}));
}

TEST_F(FileTest, TextThatIsNotUtf8IsRefusedWithTheCause) {
  const auto decoding = [](const std::string& bytes) { return [=] { decode_text(bytes, "x"); }; };
  EXPECT_TRUE(fails_with(decoding("\xFE\xFF"), {"x is in UTF-16"}));
  EXPECT_TRUE(fails_with(decoding({"a\n\0", 3}), {"NUL byte on line 2"}));
  EXPECT_TRUE(fails_with(decoding("\n\n\xE9t\xE9"), {"x is not UTF-8: line 3 has the byte 0xe9"}));
  EXPECT_TRUE(fails_with(decoding("a\xE2\x82"), {"x is cut off, or not UTF-8"}));
}

}  // namespace
}  // namespace tenon
