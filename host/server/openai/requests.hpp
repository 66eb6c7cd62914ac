#pragma once

#include <string_view>

#include "host/server/jobs/dialect.hpp"

namespace tenon::server::openai {

Call read_chat(std::string_view body);
Call read_completion(std::string_view body);

}  // namespace tenon::server::openai
