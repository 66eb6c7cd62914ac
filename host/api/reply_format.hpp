#pragma once

#include <memory>
#include <string>

#include "core/text/reply/reply_format.hpp"
#include "host/api/text.hpp"

namespace tenon::library {

/// A format, with the text that it refers to.
struct CompiledFormat {
  CompiledFormat(std::shared_ptr<const Text> of_model, const ReplyOptions& options,
                 Reservation memory);

  std::shared_ptr<const Text> text;
  ReplyFormat format;
  std::string unenforced;
};

}  // namespace tenon::library

struct tenon_reply_format {
  std::shared_ptr<const tenon::library::CompiledFormat> state;
};
