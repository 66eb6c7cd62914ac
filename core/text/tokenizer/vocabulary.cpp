#include "core/text/tokenizer/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"

namespace tenon {
namespace {

/// How many lookups wait for memory at once.
constexpr size_t batch = 32;

uint32_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

/// GPT-2's alphabet: the printable bytes of Latin-1 are themselves, and the others are numbered
/// from U+0100.
struct ByteAlphabet {
  std::array<uint16_t, 256> code_of_byte{};
  std::array<int16_t, 0x800> byte_of_code{};  ///< For all characters of up to two bytes, or -1.

  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    uint16_t spare = 0x100;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = printable ? byte : spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet byte_alphabet;

}  // namespace

void StringList::push_back(std::string_view text) {
  if (text.size() > std::numeric_limits<uint32_t>::max() - bytes_.size()) {
    fail(ErrorKind::invalid_file, "the vocabulary holds more than 4 GiB of text");
  }
  bytes_ += text;
  offsets_.push_back(bytes_.size());
}

Vocabulary::Vocabulary(std::span<const std::string_view> tokens)
    : slots_(std::bit_ceil(tokens.size() * 3 / 2 + 1)) {
  std::vector<uint32_t> hashes(tokens.size());
  std::ranges::transform(tokens, hashes.begin(), hash_of);
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (id + batch < tokens.size()) __builtin_prefetch(&home(hashes[id + batch]));
    texts_.push_back(tokens[id]);
    if (tokens[id].empty()) continue;
    Slot& slot = slots_[probe(tokens[id], hashes[id])];
    if (slot.id < 0) slot = {hashes[id], static_cast<TokenId>(id)};
  }
}

void Vocabulary::find_all(std::span<const std::string_view> texts, std::span<TokenId> ids) const {
  std::array<uint32_t, batch> hashes{};
  std::array<size_t, batch> guesses{};
  for (size_t first = 0; first < texts.size(); first += batch) {
    const size_t count = std::min(batch, texts.size() - first);
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = hash_of(texts[first + i]);
      __builtin_prefetch(&home(hashes[i]));
    }
    for (size_t i = 0; i < count; ++i) {
      guesses[i] = std::max(slots_[skip_to(hashes[i], hashes[i])].id, 0);
      texts_.prefetch(guesses[i]);
    }
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(texts_[guesses[i]].data());
    for (size_t i = 0; i < count; ++i) {
      ids[first + i] = slots_[probe(texts[first + i], hashes[i])].id;
    }
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view text) const {
  const TokenId id = slots_[probe(text, hash_of(text))].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

size_t Vocabulary::skip_to(uint32_t hash, size_t index) const {
  const size_t mask = slots_.size() - 1;
  index &= mask;
  while (slots_[index].id >= 0 && slots_[index].hash != hash) index = (index + 1) & mask;
  return index;
}

size_t Vocabulary::probe(std::string_view text, uint32_t hash) const {
  size_t index = skip_to(hash, hash);
  while (slots_[index].id >= 0 && texts_[slots_[index].id] != text) {
    index = skip_to(hash, index + 1);
  }
  return index;
}

void append_in_byte_alphabet(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) {
    const unsigned code = byte_alphabet.code_of_byte[static_cast<unsigned char>(byte)];
    if (code < 0x80) {
      out += static_cast<char>(code);
    } else {
      out += static_cast<char>(0xC0 | code >> 6);
      out += static_cast<char>(0x80 | (code & 0x3F));
    }
  }
}

void append_from_byte_alphabet(std::string& out, std::string_view token) {
  const size_t start = out.size();
  for (size_t i = 0; i < token.size(); ++i) {
    const auto lead = static_cast<unsigned char>(token[i]);
    int byte = -1;
    if (lead < 0x80) {
      byte = byte_alphabet.byte_of_code[lead];
    } else if ((lead & 0xE0) == 0xC0 && ++i < token.size()) {
      byte = byte_alphabet.byte_of_code[(lead & 0x1F) << 6 | (token[i] & 0x3F)];
    }
    if (byte < 0) {
      out.resize(start);
      out += token;
      return;
    }
    out += static_cast<char>(byte);
  }
}

std::optional<unsigned char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  return parse_number<unsigned char>(token.substr(3, 2), 16);
}

}  // namespace tenon
