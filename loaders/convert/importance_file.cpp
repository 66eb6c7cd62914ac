#include "loaders/convert/importance_file.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/error.hpp"
#include "loaders/files/wrong_content.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/gguf/gguf_writer.hpp"

namespace tenon {
namespace {

constexpr std::string_view sums_ending = ".in_sum2";
constexpr std::string_view counts_ending = ".counts";

[[noreturn]] void reject(const File& file, std::string_view fault) {
  fail(ErrorKind::invalid_file, "{} is no importance matrix, or a damaged one: {}", file.name(),
       fault);
}

std::vector<double> read_numbers(const File& file, uint64_t offset, uint64_t count,
                                 std::string_view name) {
  file.require(offset, count * sizeof(float), name);
  std::vector<float> numbers(count);
  file.read(offset, std::as_writable_bytes(std::span(numbers)));
  if (!std::ranges::all_of(numbers, [](float x) { return x >= 0 && std::isfinite(x); })) {
    reject(file, fmt::format("{} holds a number that is negative or not finite", name));
  }
  return {numbers.begin(), numbers.end()};
}

Importance read_gguf(const File& file) {
  const GgufFile gguf(file.path());
  if (gguf.metadata().find<std::string_view>("general.type") != "imatrix")
    reject(file, "its general.type is not imatrix");
  Importance importance{.windows =
                            gguf.metadata().find<uint32_t>("imatrix.chunk_count").value_or(0)};
  const auto datasets = gguf.metadata().find<std::vector<std::string_view>>("imatrix.datasets");
  if (datasets && !datasets->empty()) importance.dataset = datasets->front();
  for (const StoredTensor& tensor : gguf.tensors()) {
    const bool is_sums = tensor.name.ends_with(sums_ending);
    if (!is_sums && !tensor.name.ends_with(counts_ending)) continue;
    if (tensor.type != "F32") reject(file, tensor.name + " is not F32");
    Importance::Entry& entry = importance.entries[tensor.name.substr(0, tensor.name.rfind('.'))];
    (is_sums ? entry.sums : entry.counts) =
        read_numbers(*tensor.file, tensor.offset, tensor.bytes / sizeof(float), tensor.name);
  }
  return importance;
}

/// A count, and for each entry a name, a number of calls, and sums. An optional end names the text.
Importance read_records(const File& file) {
  uint64_t offset = 0;
  const auto integer = [&](int64_t least, int64_t most) {
    int32_t value = 0;
    file.require(offset, sizeof value, "its next entry");
    file.read(offset, std::as_writable_bytes(std::span(&value, 1)));
    if (value < least || value > most)
      reject(file, fmt::format("the count at byte {} is {}", offset, value));
    offset += sizeof value;
    return value;
  };
  const auto text = [&] {
    std::string bytes(integer(0, 4096), '\0');
    file.require(offset, bytes.size(), "a name");
    file.read(offset, std::as_writable_bytes(std::span(bytes)));
    offset += bytes.size();
    return bytes;
  };
  Importance importance;
  for (int32_t left = integer(1, 1 << 20); left > 0; --left) {
    const std::string name = text();
    const int32_t calls = integer(0, INT32_MAX);
    const int32_t count = integer(1, INT32_MAX);
    // The format counts calls and not rows, and has no count for each expert.
    constexpr double usual_rows = 512;
    importance.entries[name] = {{std::max(calls, 1) * usual_rows},
                                read_numbers(file, offset, count, name)};
    offset += count * sizeof(float);
  }
  if (offset < file.size()) importance.windows = integer(0, INT32_MAX);
  if (offset < file.size()) importance.dataset = text();
  return importance;
}

}  // namespace

Importance read_importance(const std::filesystem::path& path) {
  const File file(path);
  const bool is_gguf = file.starts_with("GGUF");
  if (!is_gguf && file.size() > 0) refuse_wrong_content(file, "an importance matrix");
  Importance importance = is_gguf ? read_gguf(file) : read_records(file);
  if (importance.entries.empty()) reject(file, "it has no entries");
  for (const auto& [name, entry] : importance.entries) {
    if (entry.counts.empty() || entry.sums.empty() ||
        entry.sums.size() % entry.counts.size() != 0) {
      reject(file, fmt::format("the sums and the counts of {} do not match", name));
    }
  }
  return importance;
}

void write_importance(const Importance& importance, OutputFile& file) {
  GgufFields fields;
  fields.set_text("general.type", "imatrix");
  fields.set("imatrix.datasets", std::vector{importance.dataset});
  fields.set("imatrix.chunk_count", importance.windows);
  fields.set("imatrix.chunk_size", importance.window_tokens);
  std::vector<GgufTensorEntry> tensors;
  for (const auto& [name, entry] : importance.entries) {
    const uint64_t matrices = entry.counts.size();
    tensors.push_back({name + std::string(sums_ending),
                       {matrices, entry.sums.size() / matrices},
                       &f32_encoding()});
    tensors.push_back({name + std::string(counts_ending), {matrices, 1}, &f32_encoding()});
  }
  file.write(gguf_header(fields, tensors));
  for (const auto& [name, entry] : importance.entries) {
    for (const std::vector<double>* numbers : {&entry.sums, &entry.counts}) {
      const std::vector<float> narrow(numbers->begin(), numbers->end());
      if (!std::ranges::all_of(narrow, [](float x) { return std::isfinite(x); })) {
        fail(ErrorKind::invalid_file,
             "the inputs of {} were not all finite: the weights are damaged, or a value overflowed",
             name);
      }
      file.write({reinterpret_cast<const char*>(narrow.data()), narrow.size() * sizeof(float)});
      file.write(gguf_padding(narrow.size() * sizeof(float)));
    }
  }
}

}  // namespace tenon
