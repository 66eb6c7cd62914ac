#include "host/api/boundary.hpp"

#include <algorithm>
#include <utility>

namespace tenon::library {
namespace {

/// Far above any struct's, so that a size which was never set is not read as one.
constexpr size_t max_struct_size = 4096;

/// Its message is short enough to need no allocation.
const tenon_error no_memory{TENON_ERROR_OUT_OF_MEMORY, "out of memory"};

tenon_error_kind export_kind(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return TENON_ERROR_INVALID_ARGUMENT;
    case ErrorKind::invalid_file: return TENON_ERROR_INVALID_FILE;
    case ErrorKind::not_found: return TENON_ERROR_NOT_FOUND;
    case ErrorKind::unsupported: return TENON_ERROR_UNSUPPORTED;
    case ErrorKind::out_of_memory: return TENON_ERROR_OUT_OF_MEMORY;
    case ErrorKind::io: return TENON_ERROR_IO;
    case ErrorKind::backend: return TENON_ERROR_BACKEND;
    case ErrorKind::cancelled: return TENON_ERROR_CANCELLED;
    case ErrorKind::internal: break;
  }
  return TENON_ERROR_INTERNAL;
}

}  // namespace

tenon_error* capture_error() {
  try {
    const Error error = current_error();
    return new tenon_error{export_kind(error.kind()), error.what()};
  } catch (const std::exception&) {
    return const_cast<tenon_error*>(&no_memory);
  }
}

void check_flags(uint64_t flags, uint64_t known, std::string_view name) {
  if ((flags & ~known) != 0) {
    fail(ErrorKind::unsupported, "{} has the bits {:#x}, which libtenon {} does not know", name,
         flags & ~known, tenon_version());
  }
}

void check_size(size_t size, size_t least, std::string_view name) {
  if (size < least || size > max_struct_size) {
    fail(ErrorKind::invalid_argument, "{}.size is {}; set it to the struct's sizeof", name, size);
  }
}

void check_later_fields(std::span<const std::byte> tail, std::string_view name) {
  if (std::ranges::any_of(tail, [](std::byte byte) { return byte != std::byte{0}; })) {
    fail(ErrorKind::unsupported, "{} sets a field that libtenon {} does not know", name,
         tenon_version());
  }
}

/// One allocation holds the items, and then their strings.
tenon_list export_list(std::span<const OwnedItem> items) {
  size_t bytes = items.size() * sizeof(tenon_item);
  for (const OwnedItem& item : items) bytes += item.name.size() + item.value.size() + 2;
  const tenon_list list{static_cast<tenon_item*>(operator new(bytes)), items.size()};
  char* next = reinterpret_cast<char*>(list.items + list.count);
  const auto copy = [&next](const std::string& text) {
    return std::exchange(next, std::copy_n(text.c_str(), text.size() + 1, next));
  };
  for (size_t i = 0; i < items.size(); ++i) {
    list.items[i] = {copy(items[i].name), copy(items[i].value)};
  }
  return list;
}

tenon_string export_string(std::string_view text) {
  const tenon_string string{new char[text.size() + 1], text.size()};
  *std::ranges::copy(text, string.data).out = '\0';
  return string;
}

tenon_tokens export_tokens(std::span<const TokenId> ids) {
  const tenon_tokens tokens{new tenon_token[ids.size()], ids.size()};
  std::ranges::copy(ids, tokens.ids);
  return tokens;
}

}  // namespace tenon::library

const char* tenon_version() { return TENON_RELEASE; }
uint32_t tenon_api_major() { return TENON_API_MAJOR; }
uint32_t tenon_api_minor() { return TENON_API_MINOR; }

tenon_error_kind tenon_error_get_kind(const tenon_error* error) {
  return error != nullptr ? error->kind : TENON_ERROR_NONE;
}

const char* tenon_error_get_message(const tenon_error* error) {
  return error != nullptr ? error->message.c_str() : "";
}

void tenon_error_release(tenon_error* error) {
  if (error != &tenon::library::no_memory) delete error;
}

void tenon_string_release(tenon_string* string) {
  if (string == nullptr) return;
  delete[] string->data;
  *string = {};
}

void tenon_tokens_release(tenon_tokens* tokens) {
  if (tokens == nullptr) return;
  delete[] tokens->ids;
  *tokens = {};
}

void tenon_list_release(tenon_list* list) {
  if (list == nullptr) return;
  operator delete(list->items);
  *list = {};
}
