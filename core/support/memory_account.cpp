#include "core/support/memory_account.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

constexpr uint64_t mib = uint64_t{1} << 20;

/// Code, stacks, plugins and the allocator's slack.
constexpr uint64_t program_bytes = 24 * mib;

constexpr uint64_t least_allowance = 32 * mib;

/// A quarter of a small budget, and an eighth of a large one.
uint64_t allowance_of(uint64_t budget) {
  return std::max(std::clamp(budget / 4, least_allowance, 256 * mib),
                  std::min(budget / 8, 2048 * mib));
}

/// Only small reservations may use the last quarter of the request allowance, so that large
/// requests cannot lock them out. One that grows a token at a time, as a reply does, stays small
/// for longer.
bool is_small(uint64_t more, uint64_t whole) {
  return whole <= mib / 4 || (more <= mib / 64 && whole <= 4 * mib);
}

uint64_t choose_budget(uint64_t budget, uint64_t memory_limit) {
  if (memory_limit != 0) return budget != 0 ? budget : memory_limit;
  const uint64_t total = system_memory().total;
  return budget != 0 ? std::min(budget, total) : total / 5 * 4;
}

}  // namespace

MemoryAccount::MemoryAccount(uint64_t budget, uint64_t memory_limit)
    : budget_(choose_budget(budget, memory_limit)),
      is_strict_(budget != 0),
      allowance_(allowance_of(budget_)) {}

uint64_t MemoryAccount::room_for_models() const {
  return less_or_zero(budget_, allowance_ + program_bytes);
}

uint64_t MemoryAccount::model_limit() const {
  return less_or_zero(budget_, least_allowance + program_bytes);
}

uint64_t MemoryAccount::request_allowance() const {
  const std::scoped_lock lock(mutex_);
  return allowance_locked();
}

uint64_t MemoryAccount::allowance_locked() const {
  if (!is_strict_) return allowance_;
  const uint64_t left = less_or_zero(budget_, program_bytes + used_locked(MemoryUse::models));
  return std::clamp(left, least_allowance, allowance_);
}

uint64_t MemoryAccount::used(MemoryUse use) const {
  const std::scoped_lock lock(mutex_);
  return used_locked(use);
}

bool MemoryAccount::has_room(MemoryUse use, uint64_t more, uint64_t whole) const {
  if (use == MemoryUse::models) return true;
  // Requests keep to their allowance, so that no cache changes what fits.
  if (use == MemoryUse::requests) {
    const uint64_t allowance = allowance_locked();
    const uint64_t most = is_small(more, whole) ? allowance : allowance / 4 * 3;
    return more <= less_or_zero(most, used_locked(use));
  }
  // Other programs may have taken what the budget counted on.
  return more <=
             less_or_zero(room_for_models(), used_locked(MemoryUse::models) + used_locked(use)) &&
         more <= less_or_zero(system_memory().available, allowance_);
}

bool MemoryAccount::exchange(MemoryUse use, uint64_t from, uint64_t to) {
  const std::scoped_lock lock(mutex_);
  if (to > from && !has_room(use, to - from, to)) return false;
  used_[static_cast<size_t>(use)] += to - from;
  return true;
}

void MemoryAccount::add_borrower(const void* borrower, std::function<void()> give_back) {
  const std::scoped_lock lock(borrowers_mutex_);
  borrowers_.emplace(borrower, std::move(give_back));
}

void MemoryAccount::remove_borrower(const void* borrower) {
  const std::scoped_lock lock(borrowers_mutex_);
  borrowers_.erase(borrower);
}

void MemoryAccount::reclaim(uint64_t resident) {
  const std::scoped_lock lock(borrowers_mutex_);
  for (const auto& [borrower, give_back] : borrowers_) {
    const bool fits = used(MemoryUse::models) + used(MemoryUse::spare_cache) <= room_for_models();
    if (fits && resident <= system_memory().available) return;
    give_back();
  }
}

Reservation& Reservation::operator=(Reservation other) noexcept {
  swap(other);
  return *this;
}

void Reservation::swap(Reservation& other) noexcept {
  std::swap(account_, other.account_);
  std::swap(use_, other.use_);
  std::swap(bytes_, other.bytes_);
}

bool Reservation::try_resize(uint64_t bytes) {
  if (account_ && bytes != bytes_ && !account_->exchange(use_, bytes_, bytes)) return false;
  bytes_ = bytes;
  return true;
}

void Reservation::resize(uint64_t bytes, std::string_view what) {
  if (try_resize(bytes)) return;
  fail(ErrorKind::out_of_memory,
       "{} needs {} of memory, and requests already hold {} of their {}; try again later, or "
       "ask for less at once",
       what, size_text(bytes), size_text(account_->used(MemoryUse::requests) - bytes_),
       size_text(account_->request_allowance()));
}

}  // namespace tenon
