#include "loaders/convert/quantize_model.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>
#include <utility>

#include "core/graph/float_rows.hpp"
#include "core/quantize/encode.hpp"
#include "core/support/error.hpp"
#include "core/support/thread.hpp"
#include "loaders/convert/importance_file.hpp"
#include "loaders/convert/mmproj_content.hpp"
#include "loaders/convert/type_choice.hpp"
#include "loaders/model/stored_model.hpp"

namespace tenon {
namespace {

using Bytes = std::vector<std::byte>;
using Weight = GgufContent::Weight;

constexpr size_t slab_weights = size_t{1} << 19;

/// Makes slabs on several threads, and hands them on in the order in which they were asked for.
class SlabQueue {
 public:
  SlabQueue(uint32_t threads, std::function<void(const Bytes&)> take)
      : most_(threads + 1), take_(std::move(take)) {}
  SlabQueue(const SlabQueue&) = delete;
  SlabQueue& operator=(const SlabQueue&) = delete;
  ~SlabQueue() {
    for (Job& job : jobs_) {
      if (job.thread.joinable()) job.thread.join();
    }
  }

  void add(std::function<Bytes()> make) {
    if (jobs_.size() == most_) take_one();
    Job& job = jobs_.emplace_back(Job{std::packaged_task<Bytes()>(std::move(make))});
    job.result = job.task.get_future();
    job.thread = start_background_thread(std::ref(job.task));
  }

  void finish() {
    while (!jobs_.empty()) take_one();
  }

 private:
  struct Job {
    std::packaged_task<Bytes()> task;
    std::future<Bytes> result;
    std::thread thread;
  };

  void take_one() {
    jobs_.front().thread.join();
    take_(jobs_.front().result.get());
    jobs_.pop_front();
  }

  size_t most_;
  std::function<void(const Bytes&)> take_;
  std::deque<Job> jobs_;
};

size_t matrices_in(const Weight& weight) { return weight.shape.size() == 3 ? weight.shape[0] : 1; }

/// A matrix that is used by groups or by heads has sums for each, and is fitted to them all.
void pool_groups(Importance::Entry& entry, size_t columns) {
  if (entry.sums.size() != entry.counts.size() * columns) return;
  for (size_t i = columns; i < entry.sums.size(); ++i) entry.sums[i % columns] += entry.sums[i];
  entry.sums.resize(columns);
  entry.counts = {std::accumulate(entry.counts.begin(), entry.counts.end(), 0.0)};
}

/// Fails unless the entries fit the model, and gives each expert a count.
Importance importance_for(const GgufContent& content, const std::filesystem::path& path,
                          const Log& log) {
  Importance importance = read_importance(path);
  auto& entries = importance.entries;
  if (content.find("output.weight") == nullptr && entries.contains("output.weight")) {
    entries.try_emplace("token_embd.weight", entries.at("output.weight"));
  }
  size_t matched = 0;
  size_t missing = 0;
  for (const Weight& weight : content.weights) {
    const Tensor& tensor = weight.rows;
    const auto found = entries.find(tensor.name);
    if (found == entries.end()) {
      missing += tensor.name.starts_with("blk.") && tensor.name.ends_with(".weight") &&
                         weight.shape.size() > 1 && tensor.name.find("conv1d") == std::string::npos
                     ? 1
                     : 0;
      continue;
    }
    Importance::Entry& entry = found->second;
    if (matrices_in(weight) == 1) pool_groups(entry, tensor.columns);
    if (entry.sums.size() != matrices_in(weight) * tensor.columns) {
      fail(ErrorKind::invalid_argument,
           "{} has {} numbers for {}, which needs {}; was it made for this model?", path.string(),
           entry.sums.size(), tensor.name, matrices_in(weight) * tensor.columns);
    }
    entry.counts.resize(matrices_in(weight), entry.counts.front());
    ++matched;
  }
  if (matched == 0)
    fail(ErrorKind::invalid_argument, "{} names no tensor of this model", path.string());
  if (missing > 0)
    log.warn("{} has nothing for {} matrices, which are quantized without it", path.string(),
             missing);
  return importance;
}

void describe(const QuantizeRecipe& recipe, const Importance& importance, GgufFields& fields) {
  fields.set("general.file_type", recipe.mix->file_type);
  fields.set("general.quantization_version", uint32_t{2});
  fields.erase_under("quantize.");
  if (recipe.importance.empty()) return;
  fields.set("quantize.imatrix.file", recipe.importance.filename().string());
  fields.set("quantize.imatrix.dataset", importance.dataset);
  fields.set("quantize.imatrix.entries_count", static_cast<uint32_t>(importance.entries.size()));
  fields.set("quantize.imatrix.chunks_count", importance.windows);
}

Bytes encode_slab(const Tensor& tensor, size_t first_row, size_t rows, const Encoding& encoding,
                  std::span<const float> importance) {
  const bool holds_floats =
      encoding.block_weights == 1 && find_integer_encoding(encoding.name) == nullptr;
  if (tensor.encoding == &encoding && !holds_floats) {
    Bytes bytes(rows * tensor.row_bytes());
    tensor.read(first_row, bytes);
    return bytes;
  }
  const std::vector<float> values = float_rows(tensor, first_row, rows);
  const float largest = largest_encodable(encoding);
  if (const auto bad =
          std::ranges::find_if_not(values, [&](float x) { return std::abs(x) <= largest; });
      bad != values.end()) {
    fail(ErrorKind::invalid_file, "row {} of {} holds {}, which {} cannot store",
         first_row + (bad - values.begin()) / tensor.columns, tensor.name, *bad, encoding.name);
  }
  return encode_rows(encoding, values, tensor.columns, importance);
}

void add_slabs(const Weight& weight, const GgufTensorEntry& entry, const Importance& importance,
               SlabQueue& queue) {
  const Tensor& tensor = weight.rows;
  const size_t height = tensor.rows / matrices_in(weight);
  const size_t slab_rows = std::max<size_t>(1, slab_weights / tensor.columns);
  const auto known = importance.entries.find(tensor.name);
  for (size_t first = 0, rows = 0; first < tensor.rows; first += rows) {
    rows = std::min(slab_rows, height - first % height);
    const std::vector<float> weights = known != importance.entries.end()
                                           ? known->second.weights_of(first / height)
                                           : std::vector<float>();
    queue.add([&tensor, &entry, first, rows, weights] {
      Bytes bytes = encode_slab(tensor, first, rows, *entry.encoding, weights);
      if (first + rows == tensor.rows)
        bytes.resize(bytes.size() + gguf_padding(entry.bytes()).size());
      return bytes;
    });
  }
}

void write_gguf(const GgufContent& content, const std::vector<GgufTensorEntry>& entries,
                const Importance& importance, uint32_t threads, OutputFile& file,
                const QuantizeProgress& progress) {
  file.write(gguf_header(content.fields, entries));

  uint64_t done = 0;
  uint64_t total = 0;
  for (const GgufTensorEntry& entry : entries)
    total += entry.bytes() + gguf_padding(entry.bytes()).size();
  SlabQueue queue(threads, [&](const Bytes& bytes) {
    file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    done += bytes.size();
    if (!progress(done, total)) fail(ErrorKind::cancelled, "quantizing was cancelled");
  });
  for (size_t i = 0; i < entries.size(); ++i)
    add_slabs(content.weights[i], entries[i], importance, queue);
  queue.finish();
}

}  // namespace

std::vector<GgufTensorEntry> quantize_model(const std::filesystem::path& gguf_file_or_folder,
                                            const QuantizeRecipe& recipe, OutputFile& file,
                                            const QuantizeProgress& progress, const Log& log) {
  GgufContent content = read_as_gguf(gguf_file_or_folder, log);
  Importance importance =
      recipe.importance.empty() ? Importance{} : importance_for(content, recipe.importance, log);
  std::vector<GgufTensorEntry> entries = choose_types(content, recipe, log);
  describe(recipe, importance, content.fields);
  importance.entries.merge(content.guessed_importance.entries);
  write_gguf(content, entries, importance, recipe.threads, file, progress);
  return entries;
}

bool write_mmproj(const std::filesystem::path& gguf_file_or_folder, const QuantizeRecipe& recipe,
                  const std::filesystem::path& out, std::span<const std::filesystem::path> inputs,
                  const QuantizeProgress& progress, const Log& log) {
  const std::filesystem::path& model = gguf_file_or_folder;
  const std::optional<GgufContent> content = read_as_mmproj(model, log);
  const std::filesystem::path own = is_folder(model) ? "" : find_mmproj(model);
  if (!content && own.empty()) return false;
  OutputFile file(out);
  if (!inputs.empty()) file.spare(inputs);
  if (content) {
    write_gguf(*content, choose_mmproj_types(*content, *recipe.mix), {}, recipe.threads, file,
               progress);
  } else {
    const File source(own);
    file.write({reinterpret_cast<const char*>(source.map()), source.size()});
  }
  file.commit();
  return true;
}

}  // namespace tenon
