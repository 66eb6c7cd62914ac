#pragma once

#include <memory>

#include "core/models/vision/media_prompt.hpp"
#include "host/api/model.hpp"

struct tenon_media {
  std::shared_ptr<const tenon::Media> state;
  tenon::library::OwningProcess process;
};

struct tenon_prompt {
  tenon::MediaPrompt state;
  std::shared_ptr<const tenon::library::Text> text;  ///< Tells which model it was made for.
  tenon::library::OwningProcess process;
};
