// A target gives any bytes to one of our parsers. An Error is a fine answer. Any other exception,
// a sanitizer's report, a hang or a broken promise is a fault.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "core/support/error.hpp"

namespace tenon::fuzz {

using Bytes = std::string_view;

void gguf(Bytes input);
void safetensors(Bytes input);
void adapter(Bytes input);
void imatrix(Bytes input);
void image(Bytes input);
void manifests(Bytes input);
void tokenizer(Bytes input);
void templates(Bytes input);
void schema(Bytes input);
void reply(Bytes input);
void requests(Bytes input);

/// An input that stands for several files has a line of ==== between them. Missing ones are empty.
std::vector<Bytes> parts_of(Bytes input, size_t count);

/// Takes the first byte, or 0 if there is none.
uint8_t take_byte(Bytes& input);

/// Writes into a folder of this process. The `zeros` after the content take no room, and stand for
/// weights, so that an input need hold only headers.
std::filesystem::path write_file(const std::filesystem::path& name, Bytes content,
                                 uint64_t zeros = 0);

/// Gives the mutator keys and values to try.
void learn_words(const std::filesystem::path& file);

/// With `--verbose`, prints what a parser made of an input.
void note(std::string_view verdict);

/// Aborts unless it holds.
void promise(bool holds, std::string_view what);

/// Whether the parser took it.
bool accepts(const auto& parse) {
  try {
    parse();
    note("accepted");
    return true;
  } catch (const Error& error) {
    promise(error.kind() != ErrorKind::internal, error.what());
    note(error.what());
    return false;
  }
}

}  // namespace tenon::fuzz
