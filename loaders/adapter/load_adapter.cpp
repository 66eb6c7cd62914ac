#include "loaders/adapter/load_adapter.hpp"

#include "core/support/error.hpp"
#include "loaders/adapter/factors.hpp"
#include "loaders/adapter/stored_adapter.hpp"
#include "loaders/vision/encoder_names.hpp"

namespace tenon {
namespace {

constexpr std::string_view embedding_role = "token_embedding";
constexpr std::string_view head_role = "head";

StoredAdapter read_stored(const std::filesystem::path& path, const ModelConfig& base) {
  std::error_code ignored;  // Opening it as a file says what is wrong.
  if (std::filesystem::is_directory(path, ignored)) return read_peft_adapter(path, hf_naming(base));
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    fail(ErrorKind::invalid_argument,
         "{} is only part of an adapter; give the folder that holds it", path.string());
  }
  return read_gguf_adapter(path, base);
}

/// Without ".weight".
std::optional<std::string> role_of_matrix(const std::string& name, const NamingScheme& naming) {
  std::optional<std::string> role = role_of(name + ".weight", naming);
  if (role) role->resize(role->rfind('.'));
  return role;
}

/// Null also for a matrix that the base holds as part of a larger one.
const Tensor* find_matrix(const Checkpoint& base, std::string_view role) {
  const auto found = base.tensors.find(fmt::format("{}.weight", role));
  if (found != base.tensors.end()) return &found->second;
  return role == head_role ? find_matrix(base, embedding_role) : nullptr;
}

/// PEFT saves the head and the embedding whole if either is a target or was resized, and puts them
/// in place of the base's. That is the same as leaving them out only if they are the base's.
void check_copy(const StoredTensor& stored, const std::optional<std::string>& role,
                const Checkpoint& base) {
  const Tensor* original =
      role == head_role || role == embedding_role ? find_matrix(base, *role) : nullptr;
  const auto refuse = [&](std::string_view fault) {
    fail(ErrorKind::unsupported, "{} holds {}, which {}; there is no support for replacing weights",
         stored.file->name(), stored.name, fault);
  };
  if (original == nullptr) refuse("is not a LoRA factor");
  const Tensor copy = open_factor(stored, 1);
  if (copy.rows != original->rows || copy.columns != original->columns) {
    refuse(fmt::format("is {} x {} where the base has {} x {}", copy.rows, copy.columns,
                       original->rows, original->columns));
  }
  if (!equal_but_for_rounding(copy, *original)) refuse("differs from the base's");
}

Adapter::Factors open_target(const StoredAdapter::Target& target, const std::string& role,
                             const Shuffles& shuffles, const Checkpoint& base) {
  if (!target.down || !target.up) {
    const StoredTensor& only = target.down ? *target.down : *target.up;
    fail(ErrorKind::invalid_file, "{} has only one of the two factors of a matrix: {}",
         only.file->name(), only.name);
  }
  const std::string source = target.down->file->name();
  Tensor down = open_factor(*target.down, 1);
  Tensor up = open_factor(*target.up, target.scale);
  if (down.rows != up.columns) {
    fail(ErrorKind::invalid_file, "{}: {} has rank {}, but {} has rank {}", source, down.name,
         down.rows, up.name, up.columns);
  }

  const Tensor* matrix = find_matrix(base, role);
  const bool fits =
      matrix == nullptr || (up.rows == matrix->rows && down.columns == matrix->columns);
  if (!fits || !shuffles.outputs.fits(up.rows) || !shuffles.inputs.fits(down.columns)) {
    fail(ErrorKind::invalid_argument,
         "{}: {} and its partner adapt a matrix of {} x {}, but {}; is this the adapter's base?",
         source, down.name, up.rows, down.columns,
         fits ? "that is not whole heads"
              : fmt::format("{} is {} x {}", matrix->name, matrix->rows, matrix->columns));
  }

  for (const Tensor* factor : {&down, &up}) {
    if (is_finite(*factor)) continue;
    fail(ErrorKind::invalid_file, "{}: tensor {} holds a number that is not finite", source,
         factor->name);
  }
  return {with_columns_shuffled(std::move(down), shuffles.inputs),
          with_rows_shuffled(std::move(up), shuffles.outputs)};
}

}  // namespace

Adapter load_adapter(std::string name, const std::filesystem::path& gguf_file_or_folder,
                     const Checkpoint& base) {
  const StoredAdapter stored = read_stored(gguf_file_or_folder, base.config);
  Adapter adapter{std::move(name), gguf_file_or_folder.string()};
  for (const auto& [matrix, copy] : stored.base_copies) {
    check_copy(copy, role_of_matrix(matrix, stored.naming), base);
  }
  for (const auto& [matrix, target] : stored.targets) {
    const std::optional<std::string> role = role_of_matrix(matrix, stored.naming);
    if (!role) {
      fail(ErrorKind::invalid_argument,
           "{} adapts {}, which a {} model does not have; is this the adapter's base?",
           adapter.source, matrix, base.config.family);
    }
    if (role->ends_with("embedding")) {
      fail(ErrorKind::unsupported, "{} adapts {}; there is no support for adapting embeddings",
           adapter.source, matrix);
    }
    const Shuffles shuffles = shuffles_for(*role, stored.order, base.config);
    if (!adapter.targets.emplace(*role, open_target(target, *role, shuffles, base)).second) {
      fail(ErrorKind::invalid_file, "{} adapts {} twice, under different names", adapter.source,
           matrix);
    }
  }
  if (adapter.targets.empty()) {
    fail(ErrorKind::invalid_file, "{} adapts no matrix of the language model", adapter.source);
  }
  return adapter;
}

Adapter load_encoder_adapter(std::string name, const std::filesystem::path& gguf_file_or_folder,
                             const Checkpoint& encoder) {
  Adapter adapter{std::move(name), gguf_file_or_folder.string()};
  if (!is_folder(gguf_file_or_folder)) return adapter;
  const StoredAdapter stored =
      read_peft_adapter(gguf_file_or_folder, hf_encoder_naming(encoder.config));
  for (const auto& [matrix, copy] : stored.base_copies) check_copy(copy, std::nullopt, encoder);
  for (const auto& [matrix, target] : stored.targets) {
    const std::optional<std::string> hf_role = role_of_matrix(matrix, stored.naming);
    if (!hf_role) {
      fail(ErrorKind::invalid_argument, "{} adapts {}, which a {} encoder does not have",
           adapter.source, matrix, encoder.config.family);
    }
    const auto [role, shuffles] = EncoderRole(*hf_role, encoder.config);
    adapter.targets.emplace(role, open_target(target, role, shuffles, encoder));
  }
  return adapter;
}

}  // namespace tenon
