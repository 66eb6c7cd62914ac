#pragma once

#include <memory>
#include <string_view>

#include "core/text/jinja/value.hpp"
#include "core/text/prompt_text.hpp"

namespace tenon::jinja {

/// A Jinja template in the dialect of transformers: an immutable sandbox with `trim_blocks`,
/// `lstrip_blocks` and loop controls.
class Template {
 public:
  /// Fails with invalid_file, naming the line, if `source` does not parse.
  explicit Template(std::string_view source);

  /// `variables` is a dict made in `sandbox`. Bytes of Origin::caller come out as plain. Fails with
  /// invalid_argument, naming the line. Threads may call it at once, each with its own sandbox.
  PromptText render(Sandbox& sandbox, const Value& variables) const;

 private:
  struct Program;
  std::shared_ptr<const Program> program_;
};

}  // namespace tenon::jinja
