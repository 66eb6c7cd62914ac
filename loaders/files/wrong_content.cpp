#include "loaders/files/wrong_content.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tenon {
namespace {

using namespace std::string_view_literals;

constexpr size_t sample_bytes = 4096;

struct Signature {
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view ggml = "a GGML file, the format before GGUF; get a GGUF version";
constexpr std::string_view pickle = "a PyTorch pickle; save its weights as safetensors";

constexpr auto signatures = std::to_array<Signature>({
    {"GGUF", "a GGUF file; give its own path, and not its folder's"},
    {"lmgg", ggml},
    {"fmgg", ggml},
    {"tjgg", ggml},
    {"PK\x03\x04", "a zip archive or a PyTorch checkpoint; unpack it, or save it as safetensors"},
    {"\x80\x02\x8a\x0a", pickle},
    {"\x1f\x8b\x08", "compressed with gzip; unpack it"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"},
    {"\xfd\x37zXZ\0"sv, "compressed with xz; unpack it"},
});

/// How a page may begin. These and the next are in lower case.
constexpr auto page_openings = std::to_array<std::string_view>(
    {"<!doctype html", "<html", "<head>", "<body", "<meta ", "<title>", "<script", "<a href="});

/// How the bodies of errors and redirects begin, on the Hugging Face hub and on plain servers.
constexpr auto server_messages = std::to_array<std::string_view>(
    {"entry not found", "repository not found", "revision not found", "invalid username or",
     "invalid credentials", "access to model ", "found. redirecting to", "temporary redirect.",
     "moved permanently.", "not found", "404: not found", "404 page not found", "unauthorized",
     "forbidden", R"({"error":)", "<error>"});

/// Skips a byte order mark, blanks, an XML declaration and comments.
std::string_view without_prolog(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (text = trim(text); text.starts_with("<?xml") || text.starts_with("<!--");) {
    const std::string_view closer = text.starts_with("<?") ? "?>" : "-->";
    const size_t end = text.find(closer);
    if (end == std::string_view::npos) break;
    text = trim(text.substr(end + closer.size()));
  }
  return text;
}

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

/// Enough of a text's first line to recognize it, with nothing that a terminal would act on.
std::string_view excerpt(std::string_view text) {
  text = text.substr(0, 160);
  return text.substr(0, std::ranges::find_if_not(text, is_printable) - text.begin());
}

std::optional<std::string> describe_failed_download(std::string_view sample) {
  const std::string_view text = without_prolog(sample);
  const auto opens = [lower = lower_case(text)](std::string_view opening) {
    return lower.starts_with(opening);
  };
  if (std::ranges::any_of(page_openings, opens)) {
    return "a web page (HTML); download the file itself, and not the page that shows it or asks "
           "for a login. On Hugging Face, its address has /resolve/ in place of /blob/";
  }
  if (sample.size() < sample_bytes && std::ranges::any_of(server_messages, opens)) {
    return fmt::format("a server's message ({}); download it again", excerpt(text));
  }
  if (opens("/annex/objects/")) return "a git-annex pointer; run `git annex get` in its folder";
  if (opens("# xet version")) return "a Xet pointer; download the file itself";
  return std::nullopt;
}

std::optional<std::string> describe_other_format(std::string_view sample) {
  for (const auto& [magic, description] : signatures) {
    if (sample.starts_with(magic)) return std::string(description);
  }
  if (sample.size() > 10 && sample.substr(4, 6) == "\0\0\0\0{\""sv) {
    return "a safetensors file; give the folder that holds it, with its config.json";
  }
  if (sample.find_first_not_of('\0') == std::string_view::npos) {
    return "blank at its start, as an unfinished download is; download it again";
  }
  const auto is_text = [](char c) {
    return is_printable(c) || c == '\n' || c == '\r' || c == '\t';
  };
  if (std::ranges::all_of(sample, is_text)) {
    return fmt::format("text ({}); download it again", excerpt(trim(sample)));
  }
  return std::nullopt;
}

}  // namespace

void refuse_failed_download(std::string_view text, std::string_view name) {
  if (const auto found = describe_failed_download(text.substr(0, sample_bytes))) {
    fail(ErrorKind::invalid_file, "{} is {}", name, *found);
  }
}

void refuse_wrong_content(const File& file, std::string_view format) {
  std::string sample(std::min<uint64_t>(file.size(), sample_bytes), '\0');
  file.read(0, std::as_writable_bytes(std::span(sample)));
  std::optional<std::string> found = describe_failed_download(sample);
  if (!found) found = describe_other_format(sample);
  if (found) fail(ErrorKind::invalid_file, "{} is not {}: it is {}", file.name(), format, *found);
}

}  // namespace tenon
