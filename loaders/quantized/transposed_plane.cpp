// AWQ and GPTQ store a row for each input, so a slab of outputs is a sliver of every stored row.
// Outputs are therefore transposed in bands, which are wide enough to be worth a read for each
// sliver, and a band is held only until as many rows have been served as it has.

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "loaders/quantized/module.hpp"
#include "loaders/quantized/plane.hpp"

namespace tenon {
namespace {

constexpr size_t band_rows = 1024;

/// As many words of each new row are made at once as fill a cache line.
constexpr size_t words_at_once = 16;

/// `words` holds 32 / bits rows of `length` words. Transposes each square of numbers that one word
/// from every row makes, by swapping the off-diagonal quarters of ever larger squares.
void transpose_squares(uint32_t* words, size_t length, uint32_t bits) {
  for (uint32_t width = bits; width < 32; width *= 2) {
    const uint32_t even_runs = UINT32_MAX / ((1U << width) + 1);
    const size_t distance = width / bits;
    for (size_t row = 0; row < 32 / bits; ++row) {
      if ((row & distance) != 0) continue;
      uint32_t* upper = words + row * length;
      uint32_t* lower = upper + distance * length;
      for (size_t i = 0; i < length; ++i) {
        const uint32_t difference = ((upper[i] >> width) ^ lower[i]) & even_runs;
        lower[i] ^= difference;
        upper[i] ^= difference << width;
      }
    }
  }
}

class PlaneTransposer {
 public:
  PlaneTransposer(const StoredTensor& stored, const WordLayout& layout)
      : file_(stored.file),
        offset_(stored.offset),
        layout_(layout),
        stored_rows_(stored.shape[0]),
        stored_words_(stored.bytes / stored_rows_ / sizeof(uint32_t)) {}

  size_t row_bytes() const { return row_words() * sizeof(uint32_t); }

  void read(size_t first_row, std::span<std::byte> out) {
    while (!out.empty()) {
      const size_t index = first_row / band_rows;
      const size_t skipped = first_row % band_rows;
      const size_t rows = std::min(out.size() / row_bytes(), band_rows - skipped);
      const std::shared_ptr<Band> band = borrow(index, rows);
      {
        const std::scoped_lock lock(band->mutex);
        if (!band->words) band->words = make_band(index);
      }
      std::memcpy(out.data(), &band->words[skipped * row_words()], rows * row_bytes());
      first_row += rows;
      out = out.subspan(rows * row_bytes());
    }
  }

 private:
  struct Band {
    std::mutex mutex;
    std::unique_ptr<uint32_t[]> words;
    size_t rows_served = 0;  ///< Under the Transposer's mutex.
  };

  size_t per_word() const { return 32 / layout_.bits; }
  size_t row_words() const { return divide_up(stored_rows_, per_word()); }
  size_t rows_in(size_t band) const {
    return std::min(band_rows, stored_words_ * per_word() - band * band_rows);
  }

  std::shared_ptr<Band> borrow(size_t index, size_t rows) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Band>& held = bands_[index];
    if (!held) held = std::make_shared<Band>();
    std::shared_ptr<Band> band = held;
    band->rows_served += rows;
    if (band->rows_served >= rows_in(index)) bands_.erase(index);
    return band;
  }

  /// Fills `out` with `length` words of each stored row from `first_row` on, and then with zeros.
  void read_slivers(size_t first_row, size_t first_word, size_t length,
                    std::span<uint32_t> out) const {
    const size_t rows = std::min(out.size() / length, stored_rows_ - first_row);
    const size_t rows_at_once = length == stored_words_ ? rows : 1;
    for (size_t row = 0; row < rows; row += rows_at_once) {
      file_->read(offset_ + ((first_row + row) * stored_words_ + first_word) * sizeof(uint32_t),
                  std::as_writable_bytes(out.subspan(row * length, rows_at_once * length)));
    }
    std::ranges::fill(out.subspan(rows * length), 0);
    if (layout_.addend == 0) return;
    for (uint32_t& word : out) word += layout_.addend;
  }

  std::unique_ptr<uint32_t[]> make_band(size_t index) const {
    const size_t side = per_word();
    const size_t width = row_words();
    const size_t length = rows_in(index) / side;
    auto band = std::make_unique_for_overwrite<uint32_t[]>(rows_in(index) * width);
    std::vector<uint32_t> slivers;
    for (size_t first = 0; first < width; first += words_at_once) {
      const size_t count = std::min(words_at_once, width - first);
      slivers.resize(count * side * length);
      read_slivers(first * side, index * band_rows / side, length, slivers);
      for (size_t i = 0; i < count; ++i) {
        transpose_squares(&slivers[i * side * length], length, layout_.bits);
      }
      for (size_t field = 0; field < side; ++field) {
        const size_t column = layout_.order.empty() ? field : layout_.order[field];
        for (size_t word = 0; word < length; ++word) {
          uint32_t* row = &band[(word * side + column) * width + first];
          for (size_t i = 0; i < count; ++i) row[i] = slivers[(i * side + field) * length + word];
        }
      }
    }
    return band;
  }

  std::shared_ptr<const File> file_;
  uint64_t offset_;
  WordLayout layout_;
  size_t stored_rows_;
  size_t stored_words_;
  std::mutex mutex_;
  std::map<size_t, std::shared_ptr<Band>> bands_;
};

}  // namespace

Plane transposed_plane(const StoredTensor& stored, const WordLayout& layout) {
  const auto transposer = std::make_shared<PlaneTransposer>(stored, layout);
  return {transposer->row_bytes(), std::bind_front(&PlaneTransposer::read, transposer)};
}

}  // namespace tenon
