#include "core/models/inventory.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace tenon {

bool Inventory::has(std::string_view role) const {
  return checkpoint_.tensors.contains(path(role) + ".weight");
}

uint32_t Inventory::rows_of(std::string_view role) const {
  return has(role) ? checkpoint_.tensors.at(path(role) + ".weight").rows : 0;
}

const Tensor& Inventory::weight(std::string_view role, uint32_t rows, uint32_t columns) {
  return tensor(path(role) + ".weight", rows, columns);
}

std::optional<Tensor> Inventory::bias(std::string_view role, uint32_t columns, Bias need,
                                      uint32_t rows) {
  const std::string key = path(role) + ".bias";
  if (need == Bias::optional && !checkpoint_.tensors.contains(key)) return std::nullopt;
  const Tensor& found = tensor(key, rows, columns);
  if (found.encoding != &f32_encoding()) {
    fail(ErrorKind::invalid_file, "{}: tensor {} must be a vector", checkpoint_.source, found.name);
  }
  return found;
}

std::optional<float> Inventory::scalar(std::string_view role, std::string_view ending) {
  const std::string key = fmt::format("{}.{}", path(role), ending);
  if (!checkpoint_.tensors.contains(key)) return std::nullopt;
  return read_floats(tensor(key, 1, 1)).front();
}

std::vector<Matrix> Inventory::stack(std::string_view role, uint32_t count, uint32_t outputs,
                                     uint32_t inputs, Bias need) {
  Matrix all{std::string(role), tensor(path(role) + ".weight", uint64_t{count} * outputs, inputs)};
  if (const auto found = bias(role, outputs, need, count)) all.bias = reshaped(*found, 1);
  const std::vector<float> own_scales = scales(role, count);
  std::vector<Matrix> made;
  for (uint32_t i = 0; i < count; ++i) {
    made.push_back(count == 1 ? all : all.outputs(i * outputs, outputs));
    made.back().scale = own_scales[i];
  }
  return made;
}

Matrix Inventory::matrix(std::string_view role, uint32_t outputs, uint32_t inputs, Bias need,
                         std::string_view tied_to) {
  Matrix made{std::string(role), weight(tied_to.empty() ? role : tied_to, outputs, inputs)};
  if (const auto found = bias(role, outputs, need)) made.bias = reshaped(*found, 1);
  attach_scale(made);
  attach_adapters(made);
  return made;
}

std::vector<Matrix> Inventory::matrices(std::string_view joined, std::span<const Part> parts,
                                        uint32_t inputs, Bias need) {
  std::vector<Matrix> made;
  if (!has(joined)) {
    for (const Part& part : parts) made.push_back(matrix(part.role, part.outputs, inputs, need));
    return made;
  }
  uint32_t total = 0;
  for (const Part& part : parts) total += part.outputs;
  const Matrix whole = matrix(joined, total, inputs, need);
  uint32_t first = 0;
  for (const Part& part : parts) {
    made.push_back(whole.outputs(first, part.outputs));
    made.back().role = part.role;
    attach_adapters(made.back());
    first += part.outputs;
  }
  return made;
}

void Inventory::ignore(std::string_view role) {
  used_.insert({path(role) + ".weight", path(role) + ".bias", path(role) + ".scale"});
  for (const Adapter& adapter : checkpoint_.adapters) {
    const auto found = adapter.targets.find(path(role));
    if (found != adapter.targets.end()) used_factors_.insert(&found->second);
  }
}

void Inventory::expect_all_used() const {
  const ModelConfig& config = checkpoint_.config;
  for (const auto& [key, unused] : checkpoint_.tensors) {
    if (!used_.contains(key)) {
      fail(ErrorKind::unsupported, "{}: a {} model of {} layers has no use for the tensor {}",
           checkpoint_.source, config.family, config.layers, unused.name);
    }
  }
  for (const Adapter& adapter : checkpoint_.adapters) {
    for (const auto& [target, factors] : adapter.targets) {
      if (used_factors_.contains(&factors)) continue;
      fail(ErrorKind::unsupported,
           "{}: its target {} ({}) is not among the products of {} that can take an adapter, "
           "which leave out experts, embeddings, and matrices that are used head by head; merge it "
           "into the model instead",
           adapter.source, target, factors.down.name, checkpoint_.source);
    }
  }
}

std::string Inventory::path(std::string_view role) const {
  return layer_ ? fmt::format("layers.{}.{}", *layer_, role) : std::string(role);
}

const Tensor& Inventory::tensor(const std::string& key, uint64_t rows, uint32_t columns) {
  const auto found = checkpoint_.tensors.find(key);
  if (found == checkpoint_.tensors.end()) {
    fail(ErrorKind::invalid_file, "{}: a {} model needs a tensor for {}, but there is none",
         checkpoint_.source, checkpoint_.config.family, key);
  }
  const Tensor& stored = found->second;
  if (stored.rows != rows || stored.columns != columns) {
    fail(ErrorKind::invalid_file, "{}: tensor {} is {} x {}, but the config implies {} x {}",
         checkpoint_.source, stored.name, stored.rows, stored.columns, rows, columns);
  }
  used_.insert(key);
  return stored;
}

std::vector<float> Inventory::scales(std::string_view role, uint32_t count) {
  const auto found = checkpoint_.tensors.find(path(role) + ".scale");
  if (found == checkpoint_.tensors.end()) return std::vector(count, 1.0F);
  const Tensor& stored = tensor(found->first, 1, found->second.columns == 1 ? 1 : count);
  std::vector<float> values = read_floats(stored);
  for (const float value : values) {
    if (std::isnormal(value) || (value == 0 && count > 1)) continue;
    fail(ErrorKind::invalid_file, "{}: tensor {} is {}, which is no scale", checkpoint_.source,
         stored.name, value);
  }
  values.resize(count, values.front());
  return values;
}

void Inventory::attach_scale(Matrix& matrix) {
  matrix.scale = scales(matrix.role, 1).front();
  if (!matrix.bias || matrix.scale == 1) return;
  // The product adds the bias before it is scaled.
  std::vector<float> bias = read_floats(*matrix.bias);
  for (float& value : bias) value /= matrix.scale;
  matrix.bias = reshaped(tensor_from_floats(matrix.bias->name, bias), 1);
}

void Inventory::attach_adapters(Matrix& matrix) {
  const std::string target = path(matrix.role);
  for (size_t i = 0; i < checkpoint_.adapters.size(); ++i) {
    const Adapter& adapter = checkpoint_.adapters[i];
    const auto found = adapter.targets.find(target);
    if (found == adapter.targets.end()) continue;
    const auto& [down, up] = found->second;
    if (up.rows != matrix.weight.rows || up.columns != down.rows ||
        down.columns != matrix.weight.columns) {
      fail(ErrorKind::invalid_file, "{}: factors of {} x {} and {} x {} do not fit {}, of {} x {}",
           adapter.source, up.rows, up.columns, down.rows, down.columns, target, matrix.weight.rows,
           matrix.weight.columns);
    }
    matrix.adapters.resize(checkpoint_.adapters.size());
    if (matrix.adapters[i]) {
      fail(ErrorKind::invalid_file, "{}: it adapts both {} and the matrix that holds it",
           adapter.source, target);
    }
    matrix.adapters[i] = found->second;
    used_factors_.insert(&found->second);
  }
}

}  // namespace tenon
