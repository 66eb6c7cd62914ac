// The answers of /v1/models. Each has the keys of both OpenAI's type and Anthropic's.
#pragma once

#include <string>

namespace tenon::server {

struct Services;

std::string models_json(const Services& services);

/// Throws a 404 unless `id` names a model or an adapter.
std::string model_json(const Services& services, const std::string& id);

}  // namespace tenon::server
