#include "core/engine/vision/vision_encoder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/engine/model/plan_memory.hpp"
#include "core/models/vision/position_rows.hpp"
#include "core/models/vision/tower_builder.hpp"
#include "core/runtime/fitting.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

/// Room for fewer would save little, and soon be outgrown.
constexpr uint32_t least_patches = 1024;

/// Of the image that it is preloaded for, in pixels.
constexpr uint32_t usual_side = 1024;

/// Rules for layers speak of the decoder's, and a backend need not want any of the encoder.
PlacementPolicy policy_for_encoder(PlacementPolicy policy) {
  std::erase_if(policy.rules, [](const PlacementRule& rule) { return !rule.layers.empty(); });
  for (PlacementPolicy::Candidate& candidate : policy.candidates) candidate.asked_for = false;
  policy.split.reset();
  policy.takes_short_turns = true;
  return policy;
}

/// Of one tile.
uint32_t patches_for_square(const ModelConfig& config, uint32_t side) {
  const VisionConfig& c = vision_of(config);
  return c.patches_of(vision_family_of(config).tile(c, {side, side}).tile()).count();
}

/// A power of two, so that it is seldom loaded again; but no more than any image needs.
uint32_t capacity_for(const ModelConfig& config, uint32_t patches) {
  const VisionConfig& c = vision_of(config);
  const uint32_t largest = patches_for_square(config, c.token_side() * 1024);
  const uint32_t budget = std::min<uint64_t>(c.max_pixels / c.patch / c.patch,
                                             uint64_t{c.max_tokens} * c.merge * c.merge);
  return std::clamp(std::max(largest, budget), patches,
                    std::max(std::bit_ceil(patches), least_patches));
}

/// What the encoder takes of the host's memory, with the rows that go in and come out.
uint64_t host_bytes(const Graph& graph, const Fit& fitted, const Demands& demands) {
  uint64_t bytes = 0;
  for (size_t index = 0; index < fitted.memory.size(); ++index) {
    if (fitted.placement.devices[index]->ref().info().memory_domain != TENON_DOMAIN_HOST) continue;
    const DeviceMemory& memory = fitted.memory[index];
    bytes += memory.weights + memory.scratch + memory.cache(demands.page_limits);
  }
  for (const Boundaries::Slot& slot :
       plan_boundaries(graph, fitted.placement, demands.limits).slots) {
    if (!slot.device) bytes += slot.bytes;
  }
  return bytes;
}

}  // namespace

VisionEncoder::VisionEncoder(Checkpoint checkpoint, const ModelOptions& options,
                             PlacementPolicy policy, std::shared_ptr<MemoryAccount> account,
                             Log log)
    : checkpoint_(std::move(checkpoint)),
      options_(options),
      policy_(policy_for_encoder(std::move(policy))),
      account_(std::move(account)),
      log_(std::move(log)) {}

size_t VisionEncoder::feature_columns() const {
  const VisionConfig& c = vision_of(config());
  return (1 + c.deepstack.size()) * c.output;
}

bool VisionEncoder::is_changed_by(uint32_t adapter) const {
  return adapter > 0 && adapter <= checkpoint_.adapters.size() &&
         !checkpoint_.adapters[adapter - 1].targets.empty();
}

Reservation VisionEncoder::reserve(uint64_t bytes, std::string_view what) const {
  const auto expect_room = [&](uint64_t room) {
    if (bytes <= room) return;
    fail(ErrorKind::out_of_memory,
         "{} needs {} of memory, but only {} is left; it needs a larger memory budget, or "
         "smaller images if max_image_tokens can make them so",
         what, size_text(bytes), size_text(room));
  };
  if (account_ && account_->is_strict()) {
    expect_room(less_or_zero(account_->model_limit(), account_->used(MemoryUse::models)));
  }
  Reservation memory(account_, MemoryUse::models);
  memory.resize(bytes, what);
  if (account_) account_->reclaim(bytes);
  expect_room(memory_for(options_).available);
  return memory;
}

void VisionEncoder::preload(const Heartbeat& heartbeat) {
  load(patches_for_square(config(), usual_side), heartbeat);
}

void VisionEncoder::unload() {
  executor_.reset();
  memory_ = {};
  loaded_bytes_ = 0;
}

void VisionEncoder::load(uint32_t patches, const Heartbeat& heartbeat) {
  unload();
  const VisionConfig& c = vision_of(config());
  const uint32_t rows = capacity_for(config(), patches);
  // A layer's keys are soon forgotten, so quantizing them would save next to nothing.
  Program program = build_encoder(
      checkpoint_, state_format(options_.kv_type == KvType::f32 ? KvType::f32 : KvType::f16));
  pages_.resize(program.has_cache(tower_stage) ? pages_for(rows) : 0);
  std::iota(pages_.begin(), pages_.end(), 0);
  const auto page_count = static_cast<uint32_t>(pages_.size());
  const Demands demands{{.size = sizeof(tenon_limits),
                         .rows = rows,
                         .sequences = 1,
                         .outputs = rows / c.merge / c.merge,
                         .context = rows,
                         .min_precision = c_name_of(policy_.min_precision)},
                        std::vector(program.graph().page_groups().size(), page_count),
                        options_.weights};
  Fit fitted = fit(program.graph(), policy_, demands);
  std::vector<std::string> devices;
  devices.reserve(fitted.placement.devices.size());
  for (const auto& device : fitted.placement.devices) devices.push_back(device->ref().name());
  try {
    memory_ = reserve(host_bytes(program.graph(), fitted, demands), "the vision encoder");
    const auto progress = [&](uint64_t /*done*/, uint64_t /*total*/) { return heartbeat(), true; };
    executor_ = std::make_unique<Executor>(std::move(program), std::move(fitted.placement),
                                           demands.limits, progress, options_.weights);
    executor_->reserve_pages(0, page_count);
    tokens_.assign(rows, 0);
    warm_up(heartbeat);
  } catch (...) {
    unload();
    throw;
  }
  for (const DeviceMemory& memory : fitted.memory) {
    loaded_bytes_ += memory.weights + memory.scratch + memory.cache(demands.page_limits);
  }
  log_.info("loaded the vision encoder on {}, for {} patches, in {} of the host's memory",
            fmt::join(devices, ", "), rows, size_text(memory_.bytes()));
}

void VisionEncoder::warm_up(const Heartbeat& heartbeat) {
  const uint32_t side = vision_of(config()).token_side();
  Image ramp({side, side});
  std::iota(ramp.pixels.begin(), ramp.pixels.end(), uint8_t{0});
  std::vector<float> features(feature_columns());
  encode_tile({&ramp, 1}, 0, heartbeat, features);
}

std::vector<float> VisionEncoder::encode(const Picture& picture, uint32_t adapter,
                                         const Heartbeat& heartbeat) {
  const uint32_t patches = vision_of(config()).patches_of(picture.tile).count();
  if (!executor_ || patches > tokens_.size()) load(patches, heartbeat);
  const std::vector<Image> images = picture.render();
  const size_t frames = images.size() / picture.tiles;
  std::vector<float> features(picture.rows * feature_columns());
  const size_t each = features.size() / picture.tiles;
  for (size_t tile = 0; tile < picture.tiles; ++tile) {
    encode_tile(std::span(images).subspan(tile * frames, frames), adapter, heartbeat,
                std::span(features).subspan(tile * each, each));
  }
  return features;
}

Outputs VisionEncoder::run_tower(std::span<const Image> frames, Chunk chunk,
                                 const Heartbeat& heartbeat) {
  const VisionConfig& c = vision_of(config());
  const PatchGrid grid = c.patches_of(frames.front().size);
  std::vector<std::vector<float>> patches;
  patches.reserve(frames.size());
  for (const Image& frame : frames) {
    std::vector<float>& own =
        patches.emplace_back(to_patches(frame, grid, c.patch, c.normalization));
    if (!vision_family_of(config()).centres_pixels) continue;
    for (float& x : own) x = 2 * x - 1;
  }
  std::vector<InputRows> inputs;
  inputs.reserve(c.patch_frames + 1);
  for (size_t frame = 0; frame < c.patch_frames; ++frame) {
    inputs.push_back({ports::patches.at(frame), patches[std::min(frame, frames.size() - 1)]});
  }
  const std::vector<float> positions = position_rows(checkpoint_, grid);
  if (!positions.empty()) inputs.push_back({ports::positions, positions});

  const ImageSpan whole{.count = grid.count(), .width = grid.size.width, .block = grid.merge};
  chunk.tokens = std::span(tokens_).first(grid.count());
  chunk.pages = in_all_groups(pages_);
  chunk.images = {&whole, 1};
  return executor_->wait(executor_->submit(tower_stage, {{&chunk, 1}, inputs, {}, heartbeat}));
}

void VisionEncoder::encode_tile(std::span<const Image> frames, uint32_t adapter,
                                const Heartbeat& heartbeat, std::span<float> features) {
  const VisionConfig& c = vision_of(config());
  const Outputs patches = run_tower(frames, {.adapter = adapter}, heartbeat);
  std::vector<std::vector<float>> merged;
  std::vector<InputRows> inputs;
  for (const OutputRows& output : patches.all) {
    merged.push_back(merge_rows(output.values, output.columns, size_t{c.merge} * c.merge,
                                vision_family_of(config()).merging));
    inputs.push_back({output.name, merged.back()});
  }
  const auto rows = static_cast<uint32_t>(features.size() / feature_columns());
  const Chunk chunk{.tokens = std::span(tokens_).first(rows), .outputs = rows, .adapter = adapter};
  const Outputs projected =
      executor_->wait(executor_->submit(projector_stage, {{&chunk, 1}, inputs, {}, heartbeat}));

  auto to = features.begin();
  for (size_t row = 0; row < rows; ++row) {
    for (const OutputRows& output : projected.all) to = std::ranges::copy(output[row], to).out;
  }
  if (!std::ranges::all_of(features, [](float x) { return std::isfinite(x); })) {
    fail(ErrorKind::invalid_file,
         "the vision encoder of {} gives numbers that are not finite; its weights may be damaged",
         checkpoint_.source);
  }
}

}  // namespace tenon
