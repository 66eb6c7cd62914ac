#include "core/support/error.hpp"

#include <new>
#include <system_error>

#include <cxxabi.h>

namespace tenon {

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::out_of_memory, "out of memory"};
  } catch (const std::system_error& error) {
    return {ErrorKind::io, error.what()};
  } catch (const std::exception& error) {
    return {ErrorKind::internal, error.what()};
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // pthread_exit is unwinding the thread. To stop that would abort the process.
#endif
  } catch (...) {
    return {ErrorKind::internal, "an exception of unknown type"};
  }
}

}  // namespace tenon
