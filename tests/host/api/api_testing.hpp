#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

#include "tests/support/tiny_model_folder.hpp"

namespace tenon::testing {

using Tokens = std::vector<api::Token>;

inline const Tokens greeting{TinyModel::bos, 'h', 'i', TinyModel::assistant};

/// With two threads, and on the reference plugin unless `settings` say otherwise.
api::RuntimeOptions runtime_options(const std::vector<api::Setting>& settings = {});

/// A model from a runtime of its own.
api::Model load(const TinyModel& model = {}, const std::vector<api::Setting>& settings = {});

/// All that a request's callbacks were given.
struct Reply {
  Tokens tokens;
  std::vector<std::string> pieces;  ///< One for each of `tokens`.
  api::Result result{};

  std::string text() const;

  /// They write to this reply, which must stay where it is.
  api::Callbacks callbacks();
};

Reply generate(const api::Model& model, const Tokens& prompt,
               const api::GenerateOptions& options = {});
std::vector<float> logits_of(const api::Model& model, const Tokens& ids);

/// A model whose reply to `greeting` only a cancellation ends.
TinyModel endless();

::testing::AssertionResult is_error(tenon_error* owned, tenon_error_kind kind,
                                    std::string_view fragment);
::testing::AssertionResult throws(const std::function<void()>& action, tenon_error_kind kind,
                                  std::string_view fragment);

/// The entries of a folder in /proc/self, such as "task" or "fd".
size_t count_own(const std::string& folder);

/// Waits for something that another thread is sure to do. False only after a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace tenon::testing
