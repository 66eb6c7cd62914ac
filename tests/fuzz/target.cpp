// The entry points that libFuzzer calls. `--target=NAME` chooses the parser, and
// `--words=FILE` lists the keys and values that it knows.

#include "tests/fuzz/target.hpp"

#include <cstdlib>
#include <map>
#include <span>
#include <utility>

#include "tests/support/testing.hpp"

namespace tenon::fuzz {
namespace {

void (*chosen)(Bytes) = nullptr;
bool is_verbose = false;

void choose(std::span<char*> arguments) {
  const std::map<std::string_view, void (*)(Bytes)> targets{
      {"gguf", gguf},           {"safetensors", safetensors},
      {"adapter", adapter},     {"imatrix", imatrix},
      {"manifests", manifests}, {"tokenizer", tokenizer},
      {"jinja", templates},     {"schema", schema},
      {"reply", reply},         {"requests", requests},
      {"image", image}};
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--target=")) chosen = targets.at(value);
    if (argument.starts_with("--words=")) learn_words(value);
    is_verbose |= argument == "--verbose";
  }
  promise(chosen != nullptr, "--target=NAME is given");
}

}  // namespace

std::vector<Bytes> parts_of(Bytes input, size_t count) {
  constexpr Bytes divider = "\n====\n";
  std::vector<Bytes> parts;
  while (parts.size() + 1 < count) {
    parts.push_back(input.substr(0, input.find(divider)));
    input.remove_prefix(std::min(input.size(), parts.back().size() + divider.size()));
  }
  parts.push_back(input);
  return parts;
}

uint8_t take_byte(Bytes& input) {
  if (input.empty()) return 0;
  return static_cast<uint8_t>(std::exchange(input, input.substr(1)).front());
}

std::filesystem::path write_file(const std::filesystem::path& name, Bytes content, uint64_t zeros) {
  static const testing::TemporaryFolder folder;
  std::filesystem::remove(folder.path() / name);  // Truncating can make a file system flush.
  std::filesystem::path path = folder.write(name, content);
  if (zeros > 0) std::filesystem::resize_file(path, content.size() + zeros);
  return path;
}

void note(std::string_view verdict) {
  if (is_verbose) fmt::print(stderr, "{}\n", verdict);
}

void promise(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "broken promise: {}\n", what);
  std::abort();
}

}  // namespace tenon::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names them.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  tenon::fuzz::choose(std::span(*arguments, *count));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::fuzz::chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
