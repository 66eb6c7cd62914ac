#include "host/server/base/charge.hpp"

#include <algorithm>

#include "core/support/size_text.hpp"
#include "host/server/base/api_error.hpp"

namespace tenon::server {
namespace {

/// The largest charge that would fit if all other requests ended. Large ones share three quarters
/// of the allowance, and the request's own body and inputs take up to a fifth of that.
uint64_t most_for_one(const tenon_memory_account& account) {
  return account.request_allowance_bytes / 5 * 3;
}

}  // namespace

Charge::Charge(const api::Runtime& runtime, For purpose, uint64_t bytes)
    : runtime_(&runtime), purpose_(purpose), reservation_(runtime.reserve_memory(0)) {
  resize(bytes);
}

void Charge::resize(uint64_t bytes) {
  try {
    reservation_.resize(bytes);
  } catch (const api::Error&) {
    refuse(bytes);
  }
  bytes_ = bytes;
}

void Charge::refuse(uint64_t bytes) const {
  const bool is_reply = purpose_ == For::reply;
  const std::string need = fmt::format(
      "{} needs {} of memory", is_reply ? "the unsent reply" : "the request", size_text(bytes));
  if (bytes <= most_for_one(runtime_->memory())) {
    throw ApiError(429, "out_of_memory", need + ", which other requests hold; try again shortly");
  }
  ApiError error(is_reply ? 429 : 413, is_reply ? "out_of_memory" : "body_too_large",
                 need + ", which is more than --memory-budget leaves for one; " +
                     (is_reply ? "ask for less, or read it as a stream" : "send less at once"));
  error.is_final = true;
  throw std::move(error);
}

void Body::append(std::string_view piece) {
  if (const size_t size = text_.size() + piece.size(); size > charge_.bytes()) {
    charge_.resize(std::max<uint64_t>(size, 2 * charge_.bytes()));
    text_.reserve(charge_.bytes());
  }
  text_ += piece;
}

}  // namespace tenon::server
