#pragma once

#include <unistd.h>

namespace tenon::library {

/// The process that made a handle. A child of `fork` inherits the handle, but none of the threads
/// behind it, and so would wait for them for ever.
class OwningProcess {
 public:
  bool is_this_one() const { return getpid() == id_; }

 private:
  pid_t id_ = getpid();
};

}  // namespace tenon::library
