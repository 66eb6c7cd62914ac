#include "core/text/tokenizer/vocabulary.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <limits>

#include "core/support/error.hpp"

namespace tenon {
namespace {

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
  for (const std::string_view text : tokens) {
    const auto id = static_cast<TokenId>(texts_.size());
    texts_.push_back(text);
    if (text.empty()) continue;
    const uint32_t hash = hash_of(text);
    Slot& slot = slots_[probe(text, hash)];
    if (slot.id < 0) slot = {hash, id};
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view text) const {
  const TokenId id = slots_[probe(text, hash_of(text))].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

size_t Vocabulary::probe(std::string_view text, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.id < 0 || (slot.hash == hash && texts_[slot.id] == text)) return index;
  }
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
  unsigned char byte = 0;
  const char* end = &token.back();
  const bool is_hex = std::from_chars(&token[3], end, byte, 16).ptr == end;
  return is_hex ? std::optional(byte) : std::nullopt;
}

}  // namespace tenon
