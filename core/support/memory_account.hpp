// The one account of the host's memory. docs/tuning.md describes it for users.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

namespace tenon {

enum class MemoryUse {
  models,       ///< Weights, scratch, logits, and the cache that a model is sure to get.
  spare_cache,  ///< Cache beyond that. It is borrowed, and given back when a load needs it.
  requests,     ///< Bodies, prompts, grammars and replies.
};

/// Divides a budget among models, their caches and requests. Any thread may use it.
class MemoryAccount {
 public:
  /// A budget of 0 stands for `memory_limit`, or if that is 0 too, for 80% of what the machine, the
  /// cgroups and the rlimits allow.
  explicit MemoryAccount(uint64_t budget = 0, uint64_t memory_limit = 0);

  uint64_t budget() const { return budget_; }

  /// Whether the user set the budget, so that whatever is unset must fit within it.
  bool is_strict() const { return is_strict_; }

  /// What requests can have, however much the caches borrow. It shrinks, to no less than 32 MiB,
  /// only while the models that a user has asked for take more than their room in a strict budget.
  uint64_t request_allowance() const;

  /// The budget, less the whole allowance and what the program itself takes.
  uint64_t room_for_models() const;

  /// The most that models could reserve with the budget still held: requests then get their least.
  uint64_t model_limit() const;

  uint64_t used(MemoryUse use) const;

  /// `give_back` must release the borrower's spare cache before it returns.
  void add_borrower(const void* borrower, std::function<void()> give_back);
  void remove_borrower(const void* borrower);

  /// Takes spare cache back until the budget holds, and the system has `resident` bytes available.
  void reclaim(uint64_t resident);

 private:
  friend class Reservation;

  bool exchange(MemoryUse use, uint64_t from, uint64_t to);
  bool has_room(MemoryUse use, uint64_t more, uint64_t whole) const;
  uint64_t allowance_locked() const;
  uint64_t used_locked(MemoryUse use) const { return used_[static_cast<size_t>(use)]; }

  uint64_t budget_;
  bool is_strict_;
  uint64_t allowance_;

  mutable std::mutex mutex_;
  std::array<uint64_t, 3> used_{};

  std::mutex borrowers_mutex_;  ///< Held while one gives back, so that it cannot leave meanwhile.
  std::map<const void*, std::function<void()>> borrowers_;
};

/// Bytes that are counted in an account until this is destroyed. Without one, every size is
/// granted.
class Reservation {
 public:
  Reservation() = default;
  Reservation(std::shared_ptr<MemoryAccount> account, MemoryUse use)
      : account_(std::move(account)), use_(use) {}
  Reservation(Reservation&& other) noexcept { swap(other); }
  Reservation& operator=(Reservation other) noexcept;
  ~Reservation() { try_resize(0); }

  uint64_t bytes() const { return bytes_; }

  /// False, with nothing changed, if there is no room. It can always shrink. A model always gets
  /// its bytes, since it was checked as it was planned.
  bool try_resize(uint64_t bytes);

  /// The same, but it throws out_of_memory, with `what` as the subject of the message.
  void resize(uint64_t bytes, std::string_view what);

 private:
  void swap(Reservation& other) noexcept;

  std::shared_ptr<MemoryAccount> account_;
  MemoryUse use_ = MemoryUse::requests;
  uint64_t bytes_ = 0;
};

}  // namespace tenon
