#pragma once

#include <algorithm>
#include <cfenv>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include <tenon/tenon.h>

#include "core/support/error.hpp"
#include "core/support/token.hpp"
#include "host/api/owning_process.hpp"

struct tenon_error {
  tenon_error_kind kind = TENON_ERROR_NONE;
  std::string message;
};

/// What every call does on its way from C to the host and back.
namespace tenon::library {

/// Sets the default rounding and denormal modes, and afterwards restores the thread's own, with its
/// traps and exception flags.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

/// The exception being handled, for tenon_error_release. Never null, even without memory.
tenon_error* capture_error();

/// Runs the body of a fallible call. Only the unwinding of a thread that ends gets out.
template <class Body>
tenon_error* guarded(Body body) {
  const DefaultFloatingPoint mode;
  try {
    body();
    return nullptr;
  } catch (...) {
    return capture_error();
  }
}

/// Whether a handle that has threads behind it is there, and belongs to this process.
template <class Handle>
bool is_usable(const Handle* handle) {
  return handle != nullptr && handle->process.is_this_one();
}

template <class Object>
Object& required(Object* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::invalid_argument, "{} is null", name);
  if constexpr (requires { pointer->process; }) {
    if (!is_usable(pointer)) {
      fail(ErrorKind::invalid_argument,
           "the {} was made before fork(), and works only in the parent process; make a new "
           "runtime in the child",
           name);
    }
  }
  return *pointer;
}

inline std::string_view required_text(const char* text, std::string_view name) {
  return &required(text, name);
}

inline std::string_view required_path(const char* text, std::string_view name) {
  if (required_text(text, name).empty()) fail(ErrorKind::invalid_argument, "{} is empty", name);
  return text;
}

/// `first` may be null if there is nothing there.
template <class Element>
std::span<const Element> array(const Element* first, size_t count, std::string_view name) {
  if (count == 0) return {};
  return {&required(first, name), count};
}

/// Empties a result first, so that it is safe to release however the call ends.
template <class Object>
Object& cleared(Object* result, std::string_view name) {
  return required(result, name) = Object{};
}

void check_flags(uint64_t flags, uint64_t known, std::string_view name);

/// A struct's size in the first release that had it. Each that has grown since is listed here.
template <class Struct>
inline constexpr size_t first_size = sizeof(Struct);
template <>
inline constexpr size_t first_size<tenon_reply_options> =
    offsetof(tenon_reply_options, allowed_tools);
template <>
inline constexpr size_t first_size<tenon_runtime_options> =
    offsetof(tenon_runtime_options, memory_budget);
template <>
inline constexpr size_t first_size<tenon_load_options> = offsetof(tenon_load_options, other_models);
template <>
inline constexpr size_t first_size<tenon_generate_options> =
    offsetof(tenon_generate_options, owner);
template <>
inline constexpr size_t first_size<tenon_embed_options> = offsetof(tenon_embed_options, owner);
template <>
inline constexpr size_t first_size<tenon_callbacks> = offsetof(tenon_callbacks, queue);
template <>
inline constexpr size_t first_size<tenon_estimate> = offsetof(tenon_estimate, reserved_bytes);
template <>
inline constexpr size_t first_size<tenon_model_info> = offsetof(tenon_model_info, media);
template <>
inline constexpr size_t first_size<tenon_model_stats> = offsetof(tenon_model_stats, encoded_images);

void check_size(size_t size, size_t least, std::string_view name);

/// Fails if a caller built with a later header sets a field that this library would ignore.
void check_later_fields(std::span<const std::byte> tail, std::string_view name);

/// A copy of a struct that begins with its size. Null gives zeros, as do the fields that an
/// earlier header lacked.
template <class Struct>
Struct read_struct(const Struct* given, std::string_view name) {
  if (given == nullptr) return {};
  check_size(given->size, first_size<Struct>, name);
  const size_t known = std::min(given->size, sizeof(Struct));
  const std::span bytes(reinterpret_cast<const std::byte*>(given), given->size);
  check_later_fields(bytes.subspan(known), name);
  Struct copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

/// Zeroes all but the size of a struct that is to be filled, later headers' fields included.
template <class Struct>
Struct& blank_struct(Struct* given, std::string_view name) {
  const size_t size = required(given, name).size;
  check_size(size, first_size<Struct>, name);
  std::memset(given, 0, size);
  given->size = size;
  return *given;
}

/// Fills a struct that has grown, as far as the caller's header has it.
template <class Struct>
void write_struct(Struct* given, Struct value, std::string_view name) {
  value.size = blank_struct(given, name).size;
  std::memcpy(given, &value, std::min(value.size, sizeof(Struct)));
}

/// A tenon_item that owns its text.
struct OwnedItem {
  std::string name;
  std::string value;
};

tenon_list export_list(std::span<const OwnedItem> items);
tenon_string export_string(std::string_view text);
tenon_tokens export_tokens(std::span<const TokenId> ids);

}  // namespace tenon::library
