#include "host/api/model.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "core/engine/model/plan_memory.hpp"
#include "core/models/vision/media_prompt.hpp"
#include "core/runtime/profiler.hpp"
#include "core/sampling/sampler.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "loaders/files/companion_files.hpp"
#include "loaders/model/load_checkpoint.hpp"

namespace tenon::library {
namespace {

constexpr uint32_t least_drafted_context = 1024;

/// A draft model serves the same requests as its target. The placement rules speak of the target's
/// layers, and so are left out.
ModelPlan plan_draft(const ModelSource& source, ModelOptions target, const MemoryShare& share) {
  PlacementPolicy policy = source.backends.policy;
  policy.rules.clear();
  policy.split.reset();
  target.context = std::min(target.context, source.draft->config.context);
  return plan_model(*source.draft, target, policy, {}, share);
}

ModelPlan plan_target(ModelSource& source, const MemoryShare& share, const Log& log) {
  try {
    return plan_model(source.checkpoint, source.options, source.backends.policy, log, share);
  } catch (const Error& error) {
    if (!source.vision.encoder || error.kind() == ErrorKind::out_of_memory) throw;
    source.vision.give_up(error, source.checkpoint.config, log);
  }
  return plan_model(source.checkpoint, source.options, source.backends.policy, log, share);
}

/// Returns the model's optional weights that are pinned.
StoredFiles check_pins(RuntimeState& runtime, std::string_view name, const Settings& settings,
                       const tenon_load_options& options) {
  const auto check = [&](const char* kind, const std::filesystem::path& path) {
    return runtime.pinner.verify({.kind = kind, .path = path}, settings.pins,
                                 hashing_progress(options), runtime.log);
  };
  StoredFiles pinned = check("model", fetch_model(runtime, name, options));
  if (!settings.vision.mmproj.empty()) check("mmproj", settings.vision.mmproj);
  for (const AdapterSource& adapter : settings.adapters) check("adapter", adapter.path);
  if (!settings.draft_model.empty())
    check("model", fetch_model(runtime, settings.draft_model, options));
  return pinned;
}

}  // namespace

ModelSource open_model(RuntimeState& runtime, std::string_view name,
                       const tenon_load_options& options) {
  const Settings settings = settings_for(runtime, options);
  const bool may_find_mmproj =
      settings.pins.empty() ||
      check_pins(runtime, name, settings, options).contains(std::string(mmproj_entry));
  // This can fail quickly, and so goes before the download.
  ModelSource source{settings.model, runtime.plugins.choose(settings.backends)};
  if (settings.count_experts) source.options.taps.push_back(keep_expert_choices);
  source.path = fetch_model(runtime, name, options).string();
  source.checkpoint = load_checkpoint(source.path, runtime.log);
  for (const auto& [adapter, path] : settings.adapters) {
    source.checkpoint.adapters.push_back(load_adapter(adapter, path, source.checkpoint));
  }
  source.vision = open_vision(settings, may_find_mmproj, source.checkpoint, runtime.log);
  if (settings.draft_model.empty()) return source;
  source.draft = load_checkpoint(fetch_model(runtime, settings.draft_model, options), runtime.log);
  if (source.checkpoint.config.embedding || source.draft->config.embedding) {
    fail(ErrorKind::invalid_argument, "draft_model is set, but an embedding model drafts nothing");
  }
  if (settings.model.draft_tokens == 0) {
    fail(ErrorKind::invalid_argument, "draft_model is set, but draft_tokens is 0");
  }
  return source;
}

uint64_t ModelPlans::reserved_bytes() const {
  return tenon::reserved_bytes(target) + (draft ? tenon::reserved_bytes(*draft) : 0);
}

ModelPlans plan_models(const RuntimeState& runtime, ModelSource& source,
                       const tenon_load_options& options, const Log& log) {
  const MemoryShare share{runtime.memory, options.other_models};
  ModelPlans plans{plan_target(source, share, log)};
  if (!source.draft) return plans;
  plans.draft = plan_draft(source, plans.target.options, share);

  // The target was fitted as if it were alone.
  ModelOptions shorter = source.options;
  const bool may_shorten = shorter.context == 0 && shorter.cache_tokens == 0;
  while (may_shorten && runtime.memory->is_strict() &&
         plans.reserved_bytes() > runtime.memory->room_for_models() &&
         plans.target.options.context >= 2 * least_drafted_context) {
    shorter.context = plans.target.options.context / 2;
    plans.target = plan_model(source.checkpoint, shorter, source.backends.policy, {}, share);
    plans.draft = plan_draft(source, plans.target.options, share);
  }
  if (may_shorten && shorter.context != 0) {
    log.warn("the context is {}, to leave memory for the draft model", shorter.context);
  }
  return plans;
}

std::shared_ptr<LoadedModel> LoadedModel::load(const std::shared_ptr<RuntimeState>& runtime,
                                               std::string_view name,
                                               const tenon_load_options& options) {
  return {new LoadedModel(runtime, name, options),
          [](LoadedModel* model) { model->runtime_->disposer.destroy(model); }};
}

LoadedModel::LoadedModel(std::shared_ptr<RuntimeState> runtime, std::string_view name,
                         const tenon_load_options& options)
    : runtime_(std::move(runtime)) {
  ModelSource source = open_model(*runtime_, name, options);
  const auto& [model_options, backends, path, checkpoint, draft, vision] = source;
  path_ = path;
  load_text();
  if (checkpoint.config.embedding) {
    sentences_ = load_sentence_settings(path_);
    pooled_head_ = std::make_shared<PooledHead>(checkpoint);
    pooled_head_memory_.emplace(runtime_->memory, MemoryUse::models)
        .resize(pooled_head_->bytes(), "the model's dense layers");
  }
  if (draft) check_draft_tokens(draft->source);
  for (const Adapter& adapter : checkpoint.adapters) adapter_names_.push_back(adapter.name);
  for (const std::string& adapter : adapter_names_) adapters_.push_back(adapter.c_str());

  const LoadProgress progress = [&](uint64_t done, uint64_t total) {
    return report_progress(options, TENON_LOAD_PACKING, "", done, total);
  };
  ModelPlans plans = plan_models(*runtime_, source, options, runtime_->log);
  auto model =
      std::make_unique<Model>(std::move(plans.target), runtime_->memory, runtime_->log, progress);
  explanation_ = explain(*model);
  device_memory_ = model->executor().memory();
  for (const PluginStatus& plugin : backends.refused) {
    explanation_.refused_plugins.push_back({plugin.manifest.name, plugin.refusal});
  }
  for (const Tuning& tuning : backends.tunings) {
    for (const auto& [setting, value, reason] : tuning.choices)
      explanation_.tuning.push_back({tuning.plugin, setting, value, reason});
  }
  for (const auto& device : explanation_.devices) backends_.push_back(device.name.c_str());
  std::unique_ptr<Model> drafter;
  if (draft) {
    // Its devices are measured again, now that the target has taken its part of them.
    drafter = std::make_unique<Model>(plan_draft(source, model->options(), {runtime_->memory}),
                                      runtime_->memory, runtime_->log, progress);
    for (const DeviceMemory& device : drafter->executor().memory()) {
      add_limits(draft_memory_, device, drafter->page_budgets());
    }
  }
  engine_.emplace(std::move(model), std::move(drafter), runtime_->log,
                  make_encoder(source, options));
  runtime_->log.info("loaded {} on {}, with a context of {}", path_, fmt::join(backends_, ", "),
                     explanation_.context);
}

std::unique_ptr<VisionEncoder> LoadedModel::make_encoder(ModelSource& source,
                                                         const tenon_load_options& options) {
  VisionSource& vision = source.vision;
  why_no_images_ = vision.why_not;
  if (!vision.encoder) return nullptr;
  encoder_config_ = vision.encoder->config;
  auto encoder =
      std::make_unique<VisionEncoder>(std::move(*vision.encoder), source.options,
                                      source.backends.policy, runtime_->memory, runtime_->log);
  if (vision.preloads) {
    encoder->preload([&] { report_or_cancel(options, TENON_LOAD_CHECKING, "", 0, 0); });
  }
  return encoder;
}

uint64_t LoadedModel::media_kinds() const {
  if (!encoder_config_) return 0;
  return TENON_MEDIA_IMAGE | (markers_of(*encoder_config_).video.empty() ? 0 : TENON_MEDIA_VIDEO);
}

void LoadedModel::expect_media(uint64_t kind, std::string_view name) const {
  if ((media_kinds() & kind) != 0) return;
  if (encoder_config_) {
    fail(ErrorKind::invalid_argument, "{} is a video, but the model takes only images", name);
  }
  fail(ErrorKind::invalid_argument, "{} is {}, but the model takes only text: {}", name,
       kind == TENON_MEDIA_VIDEO ? "a video" : "an image", why_no_images_);
}

/// Token ids need no tokenizer, so only a damaged one fails the load.
void LoadedModel::load_text() {
  try {
    text_ = std::make_shared<const Text>(path_, runtime_->log);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found && error.kind() != ErrorKind::unsupported) throw;
    bare_assets_.generation = load_generation_config(path_);
    const bool is_unreadable = error.kind() == ErrorKind::unsupported;
    runtime_->log.write(is_unreadable ? LogLevel::warning : LogLevel::info,
                        "the model takes only token ids: {}", error.what());
    no_text_ = error;
  }
}

/// Another vocabulary would change no reply, but every guess would be wrong. Models of one family
/// may differ in their last few tokens, and in what they call their control tokens.
void LoadedModel::check_draft_tokens(const std::string& draft) const {
  if (!has_text()) return;
  const Tokenizer& own = text_->tokenizer();
  const std::shared_ptr<const Tokenizer> other = load_text_assets(draft, runtime_->log).tokenizer;
  for (TokenId id = 0; std::cmp_less(id, std::min(own.size(), other->size())); ++id) {
    if (own.piece(id) == other->piece(id) || own.is_control(id) || other->is_control(id) ||
        own.piece(id).starts_with("[PAD") || other->piece(id).starts_with("[PAD")) {
      continue;
    }
    fail(ErrorKind::invalid_argument, "{} cannot draft for {}: their tokens differ from id {} on",
         draft, path_, id);
  }
}

const std::shared_ptr<const Text>& LoadedModel::text() const {
  if (no_text_) throw Error(*no_text_);
  return text_;
}

uint32_t LoadedModel::find_adapter(std::string_view name) const {
  const auto found = std::ranges::find(adapter_names_, name);
  if (found == adapter_names_.end()) {
    fail(ErrorKind::not_found, "the model has no adapter named '{}'; it has {}", name,
         adapter_names_.empty() ? "none" : fmt::to_string(fmt::join(adapter_names_, ", ")));
  }
  return static_cast<uint32_t>(found - adapter_names_.begin()) + 1;
}

ModelKind LoadedModel::kind() const {
  const ModelConfig& config = model().config();
  if (!config.embedding) return ModelKind::generator;
  return config.reranks() ? ModelKind::reranker : ModelKind::embedder;
}

void LoadedModel::expect_kind(ModelKind wanted) const {
  if (kind() == wanted) return;
  const char* reason =
      kind() == ModelKind::reranker ? "this is a reranker, which only scores documents for a query"
      : wanted == ModelKind::reranker
          ? "this is not a reranker: its files name no classifier or LogitScore module"
      : wanted == ModelKind::embedder
          ? "this is not an embedding model: its files name no pooling, as a modules.json does"
          : "this is an embedding model, which generates nothing and has no logits";
  fail(ErrorKind::invalid_argument, "{}", reason);
}

void LoadedModel::add_sampling_rules(SamplingOptions& options) const {
  const GenerationConfig& stated = assets().generation;
  stated.expect_supported(options);
  for (const TokenId token : stated.suppress_tokens) {
    if (token >= 0 && std::cmp_less(token, model().config().vocabulary))
      options.logit_bias.emplace_back(token, -std::numeric_limits<float>::infinity());
  }
}

tenon_model_info LoadedModel::describe() const {
  tenon_model_info info{};
  const Model& model = engine_->model();
  info.path = path_.c_str();
  info.family = model.config().family.c_str();
  info.kv_type = explanation_.kv_type.c_str();
  info.backends = backends_.data();
  info.backend_count = backends_.size();
  for (const auto& device : explanation_.devices) info.weight_bytes += device.weight_bytes;
  info.vocabulary = model.config().vocabulary;
  info.layers = model.config().layers;
  info.context = model.options().context;
  info.cache_tokens = model.options().cache_tokens;
  info.max_sequences = model.options().max_sequences;
  info.threads = runtime_->threads->size();
  info.has_tokenizer = has_text();
  info.has_chat_template = has_text() && !text_->assets().chat_template.empty();
  info.adapters = adapters_.data();
  info.adapter_count = adapters_.size();
  info.media = media_kinds();
  info.is_reranker = kind() == ModelKind::reranker;
  if (kind() != ModelKind::embedder) return info;
  const uint32_t kept = sentences().truncate_dim;
  info.embedding_size = std::min(pooled_head_->outputs(), kept > 0 ? kept : UINT32_MAX);
  return info;
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_load(tenon_runtime* runtime, const char* name,
                              const tenon_load_options* options, tenon_model** model) {
  return guarded([&] {
    cleared(model, "model");
    refuse_inside_callback("tenon_model_load");
    *model = new tenon_model{LoadedModel::load(required(runtime, "runtime").state,
                                               required_text(name, "name"),
                                               read_struct(options, "options"))};
  });
}

tenon_error* tenon_model_verify(tenon_runtime* runtime, const char* name,
                                const tenon_load_options* options) {
  return guarded([&] {
    refuse_inside_callback("tenon_model_verify");
    const std::shared_ptr<RuntimeState> state = required(runtime, "runtime").state;
    const tenon_load_options given = read_struct(options, "options");
    const tenon::Settings settings = settings_for(*state, given);
    if (settings.pins.empty())
      fail(tenon::ErrorKind::invalid_argument, "require_pin names no pin file");
    check_pins(*state, required_text(name, "name"), settings, given);
  });
}

void tenon_model_release(tenon_model* model) {
  if (is_usable(model)) delete model;
}

tenon_error* tenon_model_get_info(const tenon_model* model, tenon_model_info* info) {
  return guarded([&] { write_struct(info, required(model, "model").state->describe(), "info"); });
}

tenon_error* tenon_model_get_tokenizer(const tenon_model* model, tenon_tokenizer** tokenizer) {
  return guarded([&] {
    cleared(tokenizer, "tokenizer");
    *tokenizer = new tenon_tokenizer{required(model, "model").state->text()};
  });
}

tenon_error* tenon_model_explain(const tenon_model* model, tenon_report_form form,
                                 tenon_string* report) {
  return guarded([&] {
    cleared(report, "report");
    const Explanation& explanation = required(model, "model").state->explanation();
    if (form != TENON_REPORT_TEXT && form != TENON_REPORT_JSON) {
      fail(tenon::ErrorKind::invalid_argument, "form {} is neither text nor JSON", form);
    }
    *report =
        export_string(form == TENON_REPORT_JSON ? to_json(explanation) : to_text(explanation));
  });
}
