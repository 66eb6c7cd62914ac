#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/support/error.hpp"

namespace tenon::jinja {

/// Templates come with downloaded models, so each resource that one can spend has a bound.
struct Limits {
  uint64_t steps = 100'000'000;
  uint32_t text_bytes = 64U << 20;  ///< Of the output, and of any other string.
  size_t memory_bytes = size_t{512} << 20;
};

/// Bounds on recursion. Together they fit a thread stack of 512 KiB.
inline constexpr int max_syntax_depth = 64;
inline constexpr int max_evaluation_depth = 400;
inline constexpr int max_value_depth = 128;

/// Ends a rendering. The interpreter adds the line.
template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

class Sandbox;

/// The storage behind a string, a list or another value that is shared by reference.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  /// False for a template's literals, which threads share and nobody may change.
  bool belongs_to(const Sandbox& sandbox) const { return owner_ == &sandbox; }

 protected:
  /// Counts `bytes` against the memory limit for as long as the object lives. Call it before
  /// allocating them.
  void charge(size_t bytes);

 private:
  friend class Sandbox;

  /// Lets go of every other object, so that cycles can be freed.
  virtual void drop_references() noexcept {}

  Sandbox* owner_ = nullptr;
  size_t bytes_ = 0;
  Object* previous_ = nullptr;
  Object* next_ = nullptr;
  Object* next_dead_ = nullptr;
};

/// Meters one rendering and owns its objects. It frees them without recursion, cycles included, and
/// must outlive every value made in it. For one thread at a time.
class Sandbox {
 public:
  explicit Sandbox(const Limits& limits = {}) : limits_(limits) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  const Limits& limits() const { return limits_; }
  uint64_t steps() const { return steps_; }

  void step(uint64_t count = 1) {
    steps_ += count;
    if (steps_ > limits_.steps) fail_on_steps();
  }

  /// Counts the work of copying or searching text.
  void scan(size_t bytes) { step(1 + bytes / 16); }

  template <class T>
  std::shared_ptr<T> make() {
    T* object = new T;
    adopt(object);
    std::shared_ptr<Object> shared(object, release);
    static_cast<Object*>(object)->charge(sizeof(T) + allocation_overhead);
    return std::static_pointer_cast<T>(std::move(shared));
  }

 private:
  friend class Object;

  static constexpr size_t allocation_overhead = 64;

  [[noreturn]] void fail_on_steps() const;
  void adopt(Object* object) noexcept;
  static void release(Object* object) noexcept;
  void free_dead() noexcept;

  Limits limits_;
  uint64_t steps_ = 0;
  size_t bytes_ = 0;
  Object* live_ = nullptr;
  Object* dead_ = nullptr;
  bool freeing_ = false;
};

/// Counts one level of recursion for as long as it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit, const char* what) : depth_(depth) {
    if (depth_ >= limit) fail_on_depth(limit, what);
    ++depth_;
  }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  [[noreturn]] static void fail_on_depth(int limit, const char* what);

  int& depth_;
};

}  // namespace tenon::jinja
