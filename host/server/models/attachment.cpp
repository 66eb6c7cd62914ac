#include "host/server/models/attachment.hpp"

#include "host/server/base/api_error.hpp"
#include "host/server/base/hide_paths.hpp"

namespace tenon::server {

const tenon_media* MediaFile::open(const api::Model& model) {
  try {
    if (!media_) media_ = model.media(kind_, std::exchange(bytes_, {}), field_);
    return media_->get();
  } catch (const api::Error& error) {
    // No retry will help, and a 500 would invite them.
    if (error.kind() == TENON_ERROR_UNSUPPORTED) {
      throw ApiError(400, "unsupported_parameter", error.what(), field_);
    }
    if (error.kind() != TENON_ERROR_INVALID_ARGUMENT) throw;
    reject(field_, "{}", hide_paths(error.what()));
  }
}

}  // namespace tenon::server
