#include "loaders/files/wrong_content.hpp"

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace std::string_literals;
using testing::fails_with;

class WrongContentTest : public ::testing::Test {
 protected:
  void open_as_gguf(const std::string& content) {
    refuse_wrong_content(File(folder.write("m.gguf", content)), "a GGUF file");
  }
  std::string read_as_text(const std::string& content) {
    return read_text_file(folder.write("chat_template.jinja", content), 1 << 20);
  }

  testing::TemporaryFolder folder;
};

TEST_F(WrongContentTest, AFailedDownloadIsNamedInPlaceOfAnyFile) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"<!DOCTYPE html>\n<html>" + std::string(9000, ' '), "a web page"},
      {"\n\n\n<!doctype html>", "a web page"},
      {"\xEF\xBB\xBF<!-- sign in -->\r\n<HTML lang=\"en\">", "a web page"},
      {"<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code>", "message (<Error><Code>Access"},
      {"Entry not found", "a server's message (Entry not found)"},
      {R"({"error":"Invalid username or password."})", "Invalid username"},
      {"Access to model a/b is restricted.\x1b[2J", "(Access to model a/b is restricted.)"},
      {"/annex/objects/SHA256E-s9--00.gguf\n", "git annex get"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with([&] { open_as_gguf(entry.first); }, {"m.gguf is not a", entry.second}));
    EXPECT_TRUE(fails_with([&] { read_as_text(entry.first); }, {".jinja is", entry.second}));
  }
}

TEST_F(WrongContentTest, AnotherFormatIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"PK\x03\x04....", "a zip archive"},
      {"tjgg\x03\0\0\0"s, "the format before GGUF"},
      {"\x1f\x8b\x08\0"s, "gzip"},
      {"\x40\0\0\0\0\0\0\0{\"a\":{}}"s, "a safetensors file"},
      {std::string(5000, '\0') + "x", "an unfinished download"},
      {"quota exceeded\nTry later.", "text (quota exceeded)"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with([&] { open_as_gguf(entry.first); }, {entry.second}));
  }
  EXPECT_NO_THROW(open_as_gguf("\x01\x02\x03\x04"));
}

TEST_F(WrongContentTest, ATemplateMayBeginWithATag) {
  for (const char* text : {"<s>{{ messages }}", "<|im_start|>", "<!-- a note -->{{ x }}", ""}) {
    EXPECT_EQ(read_as_text(text), text);
  }
}

}  // namespace
}  // namespace tenon
