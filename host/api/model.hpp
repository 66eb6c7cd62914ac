#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/engine.hpp"
#include "host/api/explanation.hpp"
#include "host/api/runtime.hpp"
#include "host/api/text.hpp"

namespace tenon::library {

/// A model that is ready for requests. It lasts until its handle and theirs are gone. Any thread
/// may use it.
class LoadedModel {
 public:
  static std::shared_ptr<LoadedModel> load(const std::shared_ptr<Runtime>& runtime,
                                           std::string_view name,
                                           const tenon_load_options& options);

  Engine& engine() { return *engine_; }
  const Explanation& explanation() const { return explanation_; }

  bool has_text() const { return text_ != nullptr; }

  /// Fails, saying what is missing, if the model has no tokenizer.
  const std::shared_ptr<const Text>& text() const;

  SamplingOptions default_sampling() const;
  void describe(tenon_model_info& info) const;

 private:
  LoadedModel(std::shared_ptr<Runtime> runtime, std::string_view name,
              const tenon_load_options& options);
  void load_text();

  std::shared_ptr<Runtime> runtime_;
  std::string path_;
  std::shared_ptr<const Text> text_;
  std::optional<Error> no_text_;
  Explanation explanation_;
  std::vector<const char*> backends_;  ///< Into the explanation.
  std::optional<Engine> engine_;
};

}  // namespace tenon::library

struct tenon_model {
  std::shared_ptr<tenon::library::LoadedModel> state;
};
