#pragma once

#include <functional>
#include <thread>

namespace tenon {

/// Starts a thread that never receives the process's signals, which belong to the application.
std::thread start_background_thread(std::function<void()> body);

}  // namespace tenon
