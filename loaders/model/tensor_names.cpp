#include "loaders/model/tensor_names.hpp"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/model/tensor_readers.hpp"

namespace tenon {
namespace {

struct Role {
  std::string name;
  bool transposed;
};

bool is_spare(std::string_view name, const NamingScheme& scheme) {
  const std::string dotted = fmt::format(".{}.", name);
  return std::ranges::any_of(scheme.spare, [&](std::string_view part) {
    return dotted.find(fmt::format(".{}.", part)) != std::string::npos;
  });
}

std::string_view without_prefix(std::string_view name, const NamingScheme& scheme) {
  for (const std::string_view prefix : scheme.prefixes) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name;
}

std::string with_layer(std::string_view pattern, std::string_view layer) {
  std::string name(pattern);
  if (const size_t at = name.find('#'); at != std::string::npos) name.replace(at, 1, layer);
  return name;
}

/// The first run of digits.
std::string_view layer_number(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  name.remove_prefix(std::min(name.find_first_of(digits), name.size()));
  return name.substr(0, name.find_first_not_of(digits));
}

std::optional<Role> find_role(std::string_view name, const NamingScheme& scheme) {
  name = without_prefix(name, scheme);
  if (!name.ends_with(".weight") && !name.ends_with(".bias")) return std::nullopt;
  const std::string_view stem = name.substr(0, name.rfind('.'));
  const std::string_view layer = layer_number(stem);
  for (const TensorName& row : scheme.names) {
    if (with_layer(row.stored, layer) == stem) {
      return Role{with_layer(row.role, layer).append(name.substr(stem.size())), row.transposed};
    }
  }
  return std::nullopt;
}

void refuse_unknown_names(std::span<const std::string_view> names, std::string_view source) {
  if (names.empty()) return;
  const size_t shown = std::min<size_t>(names.size(), 4);
  fail(ErrorKind::unsupported, "{} holds tensors that its architecture has no place for: {}{}",
       source, fmt::join(names.first(shown), ", "),
       shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

void refuse_unknown_types(std::span<const StoredTensor* const> tensors, std::string_view source) {
  if (tensors.empty()) return;
  std::map<std::string_view, std::vector<std::string_view>> by_type;
  for (const StoredTensor* tensor : tensors) by_type[tensor->type].push_back(tensor->name);
  std::vector<std::string> found;
  found.reserve(by_type.size());
  for (const auto& [type, names] : by_type) {
    found.push_back(names.size() == 1
                        ? fmt::format("{} ({})", type, names[0])
                        : fmt::format("{} ({} and {} more)", type, names[0], names.size() - 1));
  }
  std::vector<std::string_view> supported;
  for (const Encoding& encoding : known_encodings()) supported.push_back(encoding.name);
  fail(ErrorKind::unsupported,
       "{} holds tensors of unsupported types: {}; get a version of the model that uses only {}",
       source, fmt::join(found, ", "), fmt::join(supported, ", "));
}

}  // namespace

decltype(Checkpoint::tensors) assign_roles(std::span<const StoredTensor> stored,
                                           const NamingScheme& scheme, std::string_view source) {
  decltype(Checkpoint::tensors) tensors;
  std::vector<std::string_view> unknown_names;
  std::vector<const StoredTensor*> unknown_types;
  for (const StoredTensor& tensor : stored) {
    if (is_spare(tensor.name, scheme)) continue;
    const std::optional<Role> role = find_role(tensor.name, scheme);
    const Encoding* encoding = find_encoding(tensor.type);
    if (!role) {
      unknown_names.push_back(tensor.name);
    } else if (encoding == nullptr) {
      unknown_types.push_back(&tensor);
    } else if (const auto other = tensors.find(role->name); other != tensors.end()) {
      fail(ErrorKind::invalid_file, "{} holds both {} and {}, which are the same weight", source,
           other->second.name, tensor.name);
    } else {
      tensors.emplace(role->name, open_tensor(tensor, *encoding, role->transposed));
    }
  }
  refuse_unknown_names(unknown_names, source);
  refuse_unknown_types(unknown_types, source);
  return tensors;
}

}  // namespace tenon
