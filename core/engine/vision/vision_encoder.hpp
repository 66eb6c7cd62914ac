#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/engine/model/model_options.hpp"
#include "core/models/checkpoint.hpp"
#include "core/runtime/executor.hpp"
#include "core/support/memory_account.hpp"
#include "core/vision/patches.hpp"
#include "core/vision/picture.hpp"

namespace tenon {

/// A model's vision encoder. It takes no memory until its first picture, and is loaded again for a
/// tile that is larger than any before. One thread at a time may use it.
class VisionEncoder {
 public:
  /// Called often while it loads or runs. It may throw, to give up.
  using Heartbeat = std::function<void()>;

  /// `options` and `policy` are the decoder's. The account may be null.
  VisionEncoder(Checkpoint checkpoint, const ModelOptions& options, PlacementPolicy policy,
                std::shared_ptr<MemoryAccount> account, Log log);

  /// Loads it, and fails unless it gives numbers for a small image. Any load does the same.
  void preload(const Heartbeat& heartbeat);

  /// Packed rows for the decoder's image input.
  std::vector<float> encode(const Picture& picture, uint32_t adapter, const Heartbeat& heartbeat);

  /// Counts memory beside the model's, taking back spare cache if need be. Fails if there is none.
  Reservation reserve(uint64_t bytes, std::string_view what) const;

  // Any thread may ask these.
  const ModelConfig& config() const { return checkpoint_.config; }
  size_t feature_columns() const;
  uint64_t loaded_bytes() const { return loaded_bytes_; }  ///< On all devices.
  bool is_changed_by(uint32_t adapter) const;
  uint64_t memory_budget() const { return account_ ? account_->budget() : UINT64_MAX; }

 private:
  void load(uint32_t patches, const Heartbeat& heartbeat);
  void unload();
  void warm_up(const Heartbeat& heartbeat);
  void encode_tile(std::span<const Image> frames, uint32_t adapter, const Heartbeat& heartbeat,
                   std::span<float> features);
  Outputs run_tower(std::span<const Image> frames, Chunk chunk, const Heartbeat& heartbeat);

  Checkpoint checkpoint_;
  ModelOptions options_;
  PlacementPolicy policy_;
  std::shared_ptr<MemoryAccount> account_;
  Log log_;

  Reservation memory_;
  std::atomic<uint64_t> loaded_bytes_ = 0;
  std::unique_ptr<Executor> executor_;
  std::vector<TokenId> tokens_;  ///< Zeros: one for each patch that it is loaded for.
  std::vector<uint32_t> pages_;
};

}  // namespace tenon
