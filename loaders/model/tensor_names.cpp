#include "loaders/model/tensor_names.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/support/error.hpp"

namespace tenon {
namespace {

struct Role {
  std::string name;
  TensorForm form;
};

std::string_view without_prefix(std::string_view name, const NamingScheme& scheme) {
  for (const auto prefixes : {scheme.own_prefixes, scheme.prefixes}) {
    for (const std::string_view prefix : prefixes) {
      if (name.starts_with(prefix)) return name.substr(prefix.size());
    }
  }
  return name;
}

/// Takes the ending off, and says whether it was that of a bias. Checkpoints that came from
/// TensorFlow call a layer norm's weight and bias gamma and beta.
bool strip_ending(std::string_view& name) {
  const bool is_bias =
      name.ends_with(".bias") || name.ends_with("_bias") || name.ends_with("LayerNorm.beta");
  const bool is_weight = name.ends_with(".weight") || name.ends_with("LayerNorm.gamma");
  if (is_bias || is_weight) name = name.substr(0, name.find_last_of("._"));
  return is_bias;
}

/// If `name` fits the row's pattern, the row's role with the name's numbers.
std::optional<std::string> match(std::string_view name, const TensorName& row) {
  std::string_view pattern = row.stored;
  std::string_view role = row.role;
  std::string result;
  for (size_t at = pattern.find('#'); at != std::string_view::npos; at = pattern.find('#')) {
    if (!name.starts_with(pattern.substr(0, at))) return std::nullopt;
    name.remove_prefix(at);
    pattern.remove_prefix(at + 1);
    const std::string_view number = name.substr(0, name.find_first_not_of("0123456789"));
    if (number.empty()) return std::nullopt;
    name.remove_prefix(number.size());
    result.append(role.substr(0, role.find('#'))).append(number);
    role.remove_prefix(role.find('#') + 1);
  }
  if (name != pattern) return std::nullopt;
  return result.append(role);
}

TensorForm form_of_bias(TensorForm weight) {
  const bool stacked = weight == TensorForm::stack || weight == TensorForm::transposed_stack;
  return stacked ? TensorForm::vectors : TensorForm::plain;
}

std::optional<Role> find_stem(std::string_view stem, const NamingScheme& scheme) {
  if (stem.ends_with(scheme.inner_module)) stem.remove_suffix(scheme.inner_module.size());
  for (const auto names : {scheme.own_names, scheme.usual_names}) {
    for (const TensorName& row : names) {
      if (const auto role = match(stem, row)) return Role{*role, row.form};
    }
  }
  return std::nullopt;
}

std::optional<Role> find_role(std::string_view name, const NamingScheme& scheme) {
  name = without_prefix(name, scheme);
  for (const TensorName& row : scheme.own_names) {
    if (const auto role = row.is_bare ? match(name, row) : std::nullopt) {
      return Role{*role + ".weight", row.form};
    }
  }
  const bool is_bias = strip_ending(name);
  if (const auto role = find_stem(name, scheme)) {
    if (is_bias) return Role{role->name + ".bias", form_of_bias(role->form)};
    return Role{role->name + ".weight", role->form};
  }
  const std::string_view stem = name.substr(0, name.rfind('.'));
  const std::string_view ending = name.substr(stem.size());
  auto matrix = std::ranges::count(scheme.scalar_endings, ending) > 0 ? find_stem(stem, scheme)
                                                                      : std::nullopt;
  if (!matrix) return std::nullopt;
  return Role{matrix->name.append(ending), TensorForm::plain};
}

TensorForm form_in_file(const Role& role, const StoredTensor& tensor, const NamingScheme& scheme) {
  const bool is_transposed = role.form == TensorForm::stack && scheme.is_stack_transposed &&
                             tensor.shape.size() == 3 &&
                             scheme.is_stack_transposed(role.name, tensor.shape);
  return is_transposed ? TensorForm::transposed_stack : role.form;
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

bool is_spare(std::string_view name, const NamingScheme& scheme) {
  const std::string dotted = fmt::format(".{}.", name);
  const auto is_in_name = [&](std::string_view part) {
    return dotted.find(fmt::format(".{}.", part)) != std::string::npos;
  };
  return std::ranges::any_of(scheme.own_spare, is_in_name) ||
         std::ranges::any_of(scheme.usual_spare, is_in_name) ||
         std::ranges::any_of(scheme.spare_head, is_in_name) ||
         (!scheme.wanted.empty() && std::ranges::none_of(scheme.wanted, is_in_name));
}

std::optional<std::string> role_of(std::string_view name, const NamingScheme& scheme) {
  const std::optional<Role> role = find_role(name, scheme);
  return role ? std::optional(role->name) : std::nullopt;
}

std::optional<std::string> stored_name_of(std::string_view key, const NamingScheme& scheme) {
  const std::string_view role = key.substr(0, key.rfind('.'));
  const std::string_view ending = key.substr(role.size());
  for (const auto names : {scheme.own_names, scheme.usual_names}) {
    for (const TensorName& row : names) {
      if (row.is_bare && ending != ".weight") continue;
      if (auto name = match(role, {row.role, row.stored}))
        return row.is_bare ? *name : name->append(ending);
    }
  }
  return std::nullopt;
}

TensorForm form_of(std::string_view key, const NamingScheme& scheme) {
  const std::optional<std::string> name = stored_name_of(key, scheme);
  const std::optional<Role> role = name ? find_role(*name, scheme) : std::nullopt;
  return role ? role->form : TensorForm::plain;
}

decltype(Checkpoint::tensors) assign_roles(std::span<const StoredTensor> stored,
                                           const NamingScheme& scheme, std::string_view source) {
  decltype(Checkpoint::tensors) tensors;
  std::vector<std::string_view> unknown_names;
  std::vector<const StoredTensor*> unknown_types;
  for (const StoredTensor& tensor : stored) {
    if (is_spare(tensor.name, scheme)) continue;
    const std::optional<Role> role = find_role(tensor.name, scheme);
    const Encoding* encoding = role && role->form == TensorForm::integers
                                   ? find_integer_encoding(tensor.type)
                                   : weight_encoding_of(tensor);
    if (!role) {
      unknown_names.push_back(tensor.name);
    } else if (encoding == nullptr) {
      unknown_types.push_back(&tensor);
    } else if (const auto other = tensors.find(role->name); other != tensors.end()) {
      fail(ErrorKind::invalid_file, "{} holds both {} and {}, which are the same weight", source,
           other->second.name, tensor.name);
    } else {
      tensors.emplace(
          role->name,
          open_tensor(tensor, *encoding, form_in_file(*role, tensor, scheme), scheme.gain_offset));
    }
  }
  refuse_unknown_names(unknown_names, source);
  refuse_unknown_types(unknown_types, source);
  return tensors;
}

}  // namespace tenon
