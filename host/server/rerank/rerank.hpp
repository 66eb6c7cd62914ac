#pragma once

#include "host/server/jobs/dialect.hpp"

namespace tenon::server::rerank {

/// Cohere's and Jina's rerank API, which differ only in fields that the other's clients pass over.
Call read_ranking(const Field& body);

}  // namespace tenon::server::rerank
