#include "loaders/quantized/plane.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "loaders/safetensors/safetensors.hpp"
#include "tests/loaders/safetensors/safetensors_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;

constexpr size_t stored_rows = 37;  // Fills no word.
constexpr size_t outputs = 2056;    // Two bands and a little.

class TransposedPlaneTest : public ::testing::TestWithParam<uint32_t> {
 protected:
  TransposedPlaneTest() : words(stored_rows * outputs / per_word) {
    std::ranges::generate(words, std::mt19937());
    const std::string data(reinterpret_cast<const char*>(words.data()), words.size() * 4);
    const std::string shape = fmt::format("{}, {}", stored_rows, outputs / per_word);
    const auto file = folder.write("x.safetensors", safetensors_bytes({{"x", shape, data, "I32"}}));
    plane = transposed_plane(read_safetensors_file(file).front(), {bits});
  }

  uint32_t number(const uint32_t* row, size_t index) const {
    return row[index / per_word] >> (index % per_word * bits) & (UINT32_MAX >> (32 - bits));
  }

  bool reads_columns(size_t first, size_t count) const {
    const size_t width = plane.row_bytes / 4;
    std::vector<uint32_t> slab(count * width);
    plane.read(first, std::as_writable_bytes(std::span(slab)));
    for (size_t row = 0; row < count; ++row) {
      for (size_t input = 0; input < stored_rows; ++input) {
        const uint32_t stored = number(&words[input * outputs / per_word], first + row);
        if (number(&slab[row * width], input) != stored) return false;
      }
    }
    return true;
  }

  uint32_t bits = GetParam();
  uint32_t per_word = 32 / bits;
  std::vector<uint32_t> words;
  TemporaryFolder folder;
  Plane plane;
};

TEST_P(TransposedPlaneTest, AnyRowsCanBeReadInAnyOrderAndAgain) {
  EXPECT_TRUE(reads_columns(outputs - 1, 1));
  EXPECT_TRUE(reads_columns(1021, 7));
  EXPECT_TRUE(reads_columns(0, outputs));
  EXPECT_TRUE(reads_columns(3, outputs - 4));
}

TEST_P(TransposedPlaneTest, ThreadsShareBands) {
  constexpr size_t slab_rows = 8;
  std::array<std::jthread, 3> threads;
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([this, i, stride = threads.size() * slab_rows] {
      for (size_t first = i * slab_rows; first < outputs; first += stride) {
        EXPECT_TRUE(reads_columns(first, slab_rows)) << first;
      }
    });
  }
}

TEST_P(TransposedPlaneTest, ABandIsHeldOnlyUntilItsRowsAreServed) {
  ASSERT_TRUE(reads_columns(0, 1000));
  std::filesystem::resize_file(folder.path() / "x.safetensors", 0);
  EXPECT_TRUE(reads_columns(1000, 24));
  EXPECT_TRUE(fails_with([&] { reads_columns(0, 1); }, {"cut off while it was being read"}));
}

INSTANTIATE_TEST_SUITE_P(Bits, TransposedPlaneTest, ::testing::Values(4, 8, 16, 32));

TEST(PlaneTest, AReaderKeepsToItsRows) {
  const Tensor::Reader read = reader_of(constant_plane(4, 7), 3);
  std::array<std::byte, 8> out{};
  read(1, out);
  EXPECT_EQ(out.back(), std::byte{7});
  EXPECT_TRUE(fails_with([&] { read(2, out); }, {"does not fit"}));
  EXPECT_TRUE(fails_with([&] { read(0, std::span(out).first(7)); }, {"does not fit"}));
}

}  // namespace
}  // namespace tenon
