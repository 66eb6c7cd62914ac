#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/engine.hpp"
#include "core/models/pooled_head.hpp"
#include "host/api/explanation.hpp"
#include "host/api/runtime.hpp"
#include "host/api/text.hpp"
#include "host/api/vision.hpp"

namespace tenon::library {

/// A model whose headers have been read, and how it is to run.
struct ModelSource {
  ModelOptions options;
  BackendChoice backends;
  std::string path;
  Checkpoint checkpoint;
  std::optional<Checkpoint> draft;
  VisionSource vision;
};

/// Downloads it, if need be.
ModelSource open_model(RuntimeState& runtime, std::string_view name,
                       const tenon_load_options& options);

struct ModelPlans {
  ModelPlan target;
  std::optional<ModelPlan> draft;

  uint64_t reserved_bytes() const;
};

/// Plans a model and its draft model, to fit the runtime's memory together. If no backend has the
/// ops for images, the source loses its vision encoder.
ModelPlans plan_models(const RuntimeState& runtime, ModelSource& source,
                       const tenon_load_options& options, const Log& log = {});

/// Adds all that a model may come to take on one device.
void add_limits(tenon_memory& sum, const DeviceMemory& device, std::span<const PageBudget> budgets);

enum class ModelKind { generator, embedder, reranker };

/// A model that is ready for requests. It lasts until its handle and theirs are gone. Any thread
/// may use it.
class LoadedModel {
 public:
  static std::shared_ptr<LoadedModel> load(const std::shared_ptr<RuntimeState>& runtime,
                                           std::string_view name,
                                           const tenon_load_options& options);

  Engine& engine() { return *engine_; }
  const Model& model() const { return engine_->model(); }
  const Explanation& explanation() const { return explanation_; }
  std::span<const DeviceMemory> device_memory() const { return device_memory_; }
  const tenon_memory& draft_memory() const { return draft_memory_; }

  /// The number that a request knows an adapter by. Fails if there is none of that name.
  uint32_t find_adapter(std::string_view name) const;

  /// Fails, saying why, unless the model takes that TENON_MEDIA_ kind. `name` is the media's.
  void expect_media(uint64_t kind, std::string_view name) const;

  /// That of its vision encoder, if it takes any media.
  const ModelConfig& encoder_config() const { return encoder_config_.value(); }

  bool has_text() const { return text_ != nullptr; }

  /// Fails, saying what is missing, if the model has no tokenizer.
  const std::shared_ptr<const Text>& text() const;

  /// Without a tokenizer, only `generation` is set.
  const TextAssets& assets() const { return text_ ? text_->assets() : bare_assets_; }
  const SentenceSettings& sentences() const { return sentences_; }

  /// Null unless it is an embedding model or a reranker.
  const std::shared_ptr<const PooledHead>& pooled_head() const { return pooled_head_; }

  ModelKind kind() const;

  /// Fails, saying what the model is, unless it is of that kind.
  void expect_kind(ModelKind wanted) const;

  SamplingOptions default_sampling() const;

  /// Bans the tokens that the model's files suppress. Fails if they ask for a step that the sampler
  /// lacks, and that would act under these options.
  void add_sampling_rules(SamplingOptions& options) const;

  tenon_model_info describe() const;

 private:
  LoadedModel(std::shared_ptr<RuntimeState> runtime, std::string_view name,
              const tenon_load_options& options);
  std::unique_ptr<VisionEncoder> make_encoder(ModelSource& source,
                                              const tenon_load_options& options);
  uint64_t media_kinds() const;
  void load_text();
  void check_draft_tokens(const std::string& draft) const;

  std::shared_ptr<RuntimeState> runtime_;
  std::string path_;
  std::shared_ptr<const Text> text_;
  std::optional<Error> no_text_;
  std::optional<ModelConfig> encoder_config_;
  std::string why_no_images_;
  TextAssets bare_assets_;
  SentenceSettings sentences_;
  std::shared_ptr<const PooledHead> pooled_head_;
  std::optional<Reservation> pooled_head_memory_;
  Explanation explanation_;
  std::vector<const char*> backends_;  ///< Into the explanation.
  std::vector<DeviceMemory> device_memory_;
  tenon_memory draft_memory_{};
  std::vector<std::string> adapter_names_;
  std::vector<const char*> adapters_;  ///< Into their names.
  std::optional<Engine> engine_;
};

}  // namespace tenon::library

struct tenon_model {
  std::shared_ptr<tenon::library::LoadedModel> state;
  tenon::library::OwningProcess process;
};
