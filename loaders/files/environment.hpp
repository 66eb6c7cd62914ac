#pragma once

#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#endif

namespace tenon {

/// The process's variables as "NAME=VALUE", and then null.
inline char** environment() {
#ifdef __APPLE__
  return *_NSGetEnviron();  // A shared library cannot link to `environ` there.
#else
  return environ;
#endif
}

}  // namespace tenon
