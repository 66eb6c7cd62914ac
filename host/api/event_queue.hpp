#pragma once

#include <functional>

#include <tenon/tenon.h>

namespace tenon::library {

/// Runs `submit` with the application's callbacks or, if those name a queue, with ones that fill
/// that queue. `submit` throws if it makes no request.
void with_callbacks(const tenon_callbacks* given, bool has_reply_format,
                    const std::function<void(const tenon_callbacks&)>& submit);

}  // namespace tenon::library
