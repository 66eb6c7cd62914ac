// POST /v1/systemone: a classifier on any instruct model.
#pragma once

#include "host/server/jobs/dialect.hpp"

namespace tenon::server::systemone {

Call read_decision(const Field& body);
Refusal refuse(const ApiError& error);

}  // namespace tenon::server::systemone
