#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/cli/commands.hpp"

// The commands that fetch, examine and make models. docs/model-tools.md describes them.

namespace tenon::cli {

struct PullOptions {
  ModelFlags model;
};
void pull(const PullOptions& options, Console& console);

struct ListOptions {
  bool json = false;
};
void list(const ListOptions& options, Console& console);

struct RemoveOptions {
  std::string model;
  bool yes = false;
};
void remove_model(const RemoveOptions& options, Console& console);

struct InspectOptions {
  ModelFlags model;
  bool tensors = false;
  bool chat_template = false;
  bool json = false;
};
void inspect(const InspectOptions& options, Console& console);

struct EstimateOptions {
  ModelFlags model;
  uint32_t parallel = 1;
  bool json = false;
};
void estimate(const EstimateOptions& options, Console& console);

struct QuantizeArguments {
  ModelFlags model;
  std::string out;
  std::string type = "Q4_K_M";
  std::string importance;
  std::vector<std::string> overrides;  ///< PATTERN=TYPE.
};
void quantize(const QuantizeArguments& options, Console& console);

/// For people: what `type` may be.
std::string quantization_types();

struct ImatrixArguments {
  ModelFlags model;
  std::string file;
  std::string out;
  std::optional<uint32_t> window;
  std::optional<uint32_t> max_tokens;
};
void imatrix(const ImatrixArguments& options, Console& console);

struct MergeArguments {
  std::vector<std::string> adapters;
  std::string out;
  std::string method = "linear";
  std::vector<double> weights;
  std::optional<float> position;
  std::optional<float> density;
  std::optional<uint32_t> rank;
  bool json = false;
};
void adapter_merge(const MergeArguments& options, Console& console);

struct PinOptions {
  ModelFlags model;
  std::string out;
  std::string check;
};
void pin(const PinOptions& options, Console& console);

}  // namespace tenon::cli
