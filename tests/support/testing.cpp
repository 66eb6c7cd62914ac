#include "tests/support/testing.hpp"

#include <cstdlib>
#include <fstream>

namespace tenon::testing {

::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string_view> fragments) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view text = error.what();
    for (const std::string_view fragment : fragments) {
      if (text.find(fragment) == std::string_view::npos) {
        return ::testing::AssertionFailure() << "no \"" << fragment << "\" in: " << text;
      }
    }
    return ::testing::AssertionSuccess() << text;
  }
  return ::testing::AssertionFailure() << "it did not fail";
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "tenon-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail(ErrorKind::io, "cannot make {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name,
                                             std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace tenon::testing
