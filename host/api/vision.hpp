#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/models/checkpoint.hpp"
#include "loaders/config/settings.hpp"

namespace tenon::library {

/// A model's vision encoder, whose headers have been read, or why it has none.
struct VisionSource {
  std::optional<Checkpoint> encoder;
  std::string why_not;       ///< Follows "the model takes no images: ".
  bool is_required = false;  ///< The user has asked for it, so the model fails to load without it.
  bool preloads = false;

  /// Leaves the model to text, or throws if that is not allowed.
  void give_up(const Error& cause, ModelConfig& decoder, const Log& log);
};

/// Attaches it to `decoder`. Unless `may_find_mmproj`, a file beside the model is left alone.
VisionSource open_vision(const Settings& settings, bool may_find_mmproj, Checkpoint& decoder,
                         const Log& log);

}  // namespace tenon::library
