#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/program.hpp"
#include "core/models/checkpoint.hpp"
#include "core/models/config_field.hpp"
#include "core/models/config_source.hpp"
#include "core/models/shuffle.hpp"
#include "core/models/tensor_name.hpp"
#include "core/models/vision/vision_config.hpp"
#include "core/vision/tiling.hpp"

// All that Tenon knows about a family of vision encoders: its graph, its preprocessing, its text in
// a prompt, and its files. Each fills in one VisionFamily, in a file of its own. A Checkpoint has
// its tensors in GGUF's layout, whichever format they came from.

namespace tenon {

class TowerBuilder;

/// Stands for a run of image tokens in a family's text. All runs of a picture are equally long.
inline constexpr char image_run = '\0';

/// What is added to each patch's embedding, from the tensor "position_embedding".
enum class Positions {
  none,
  grid,  ///< A square table, which is interpolated to the tile.
  axes,  ///< A row for its x, and one from the table's second half for its y.
};

struct VideoFormat {
  std::string_view marker;  ///< What a chat template writes for one. Empty if it takes no video.
  std::vector<uint32_t> (*sample)(const VisionConfig& c, uint32_t frames, double fps) = nullptr;
  Tiling (*tile)(const VisionConfig& c, Extent frame, uint32_t frames) = nullptr;
  std::string (*text)(double seconds) = nullptr;  ///< Of one picture.
  std::string_view separator;
};

/// The settings of a Hugging Face folder.
struct HfVisionFiles {
  const ConfigSource& model;
  const ConfigSource& encoder;  ///< Its `vision_config`.
  const ConfigSource& images;   ///< Those of its image processor.
  const ConfigSource& videos;
};

struct HfVisionFormat {
  std::vector<std::string_view> model_types;  ///< Of the whole model.
  std::string_view image_defaults = "{}";     ///< Those of its processor class, as JSON.
  std::string_view video_defaults = "{}";
  std::vector<TensorName> tensors;

  /// Reads what no field describes.
  void (*read)(const HfVisionFiles& files, ModelConfig& config) = nullptr;

  // To GGUF's layout, for a role without its ending. The first two serve adapters too.
  std::string (*rename)(const std::string& role, const ModelConfig& config) = nullptr;
  Shuffles (*reorder)(std::string_view role, const ModelConfig& config) = nullptr;
  void (*after_tensors)(Checkpoint& encoder) = nullptr;
};

/// How an mmproj file holds a family.
struct GgufVisionFormat {
  std::string_view projector_type;
  std::vector<TensorName> tensors;  ///< Those whose names are not the usual ones.
  ModelConfig::Activation gelu = ModelConfig::Activation::gelu_tanh;  ///< What `use_gelu` means.

  /// The token whose embedding llama.cpp wants in the file too, if any.
  std::string_view break_token;

  /// For what no field describes. Keys are those under "clip.vision.".
  void (*read)(const ConfigSource& file, ModelConfig& config) = nullptr;
  void (*write)(const ModelConfig& config, ConfigSink& file) = nullptr;
};

struct VisionFamily {
  std::string_view name;
  std::vector<std::string_view> decoders;  ///< The text families that it goes with.

  /// Returns the features: those that replace the embedding, and then one for each DeepStack layer.
  std::vector<Operand> (*build)(TowerBuilder& b) = nullptr;
  Positions positions = Positions::none;
  Merging merging = Merging::by_patch;
  bool centres_pixels = false;  ///< After normalization, x becomes 2x - 1.
  double usual_theta = 10000;   ///< Of its RoPE, if it has one.

  Tiling (*tile)(const VisionConfig& c, Extent image) = nullptr;
  std::string_view marker;  ///< What a chat template writes for an image.
  std::string (*text)(const VisionConfig& c, const Tiling& tiling) = nullptr;  ///< In its place.
  std::string_view image_token;  ///< Fills each run, for those who look at a prompt's ids.
  VideoFormat video;

  /// `hf` keys are those of `vision_config`, and `gguf` keys those under "clip.vision.".
  ConfigFields fields;
  HfVisionFormat hf;
  GgufVisionFormat gguf;

  void declare(const ConfigField& field) { add_or_replace(fields, field); }
};

std::span<const VisionFamily> vision_families();
const VisionFamily& vision_family_of(const ModelConfig& encoder);

/// The tower takes the patches of one tile. The projector takes those, merged, as its output rows.
inline constexpr StageId tower_stage = 0;
inline constexpr StageId projector_stage = 1;

/// Fails as build_program() does. Keys and values are kept in `cache_format` while a layer runs.
Program build_encoder(const Checkpoint& encoder, const char* cache_format);

/// Lets a decoder take an encoder's images. Fails if the two do not go together.
void attach_encoder(const Checkpoint& encoder, ModelConfig& decoder);

// For the families' own files.

inline constexpr ValidRange valid_patch{1, 256};
inline constexpr ValidRange valid_merge{1, 64};
inline constexpr ValidRange valid_edge{1, 16384};
inline constexpr ValidRange valid_pixels{1, INT32_MAX};
inline constexpr ValidRange valid_frames{1, 16384};

/// A transformer's sizes. transformers' class has these defaults for them.
struct TowerDefaults {
  int layers, hidden, feed_forward, heads, patch;
};
ConfigFields tower_fields(const TowerDefaults& defaults, Filter filter);

/// A limit of a processor, such as `size.longest_edge`.
uint32_t read_size(const ConfigSource& processor, std::string_view object, std::string_view key,
                   const ValidRange& range);

/// The first of `tile(edge)`, from the model's longest edge down, that is within the user's limit.
Tiling tile_within_limit(const VisionConfig& c, const std::function<Tiling(uint32_t edge)>& tile);

VisionFamily idefics3_vision();
VisionFamily gemma3_vision();
VisionFamily gemma4_vision();
VisionFamily gemma4_unified_vision();
VisionFamily pixtral_vision();
VisionFamily qwen3_vl_vision();

}  // namespace tenon
