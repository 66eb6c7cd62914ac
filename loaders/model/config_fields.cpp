#include "loaders/model/config_fields.hpp"

#include <array>

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

using Activation = ModelConfig::Activation;

struct ActivationName {
  std::string_view name;
  Activation activation;
};

constexpr auto activations = std::to_array<ActivationName>({
    {"silu", Activation::silu},
    {"swish", Activation::silu},
    {"relu2", Activation::relu_squared},
    {"gelu", Activation::gelu_erf},
    {"gelu_python", Activation::gelu_erf},
    {"gelu_accurate", Activation::gelu_tanh},
    {"gelu_python_tanh", Activation::gelu_tanh},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
});

std::string as_json(std::monostate /*none*/) { return "null"; }
std::string as_json(std::string_view text) { return fmt::format(R"("{}")", text); }
std::string as_json(auto number_or_flag) { return fmt::to_string(number_or_flag); }

/// `settings` with the key's default, unless the model type has given it another.
ConfigReader with_default(const ConfigReader& settings, const ConfigKey& key) {
  const std::string value = std::visit([](auto held) { return as_json(held); }, key.default_value);
  return settings.with_defaults(fmt::format(R"({{"{}": {}}})", key.name, value));
}

/// Reads one key into a member of any type.
struct MemberReader {
  ConfigReader settings;
  const ConfigKey& key;
  double min;
  double max;
  uint32_t layers;

  void operator()(bool* member) const { *member = settings.flag(key.name) == true; }

  void operator()(uint32_t* member) const {
    *member = is_null() ? 0 : settings.required_integer(key.name, min, max);
  }

  void operator()(float* member) const {
    *member = 0;
    if (is_null() || (key.is_nullable && settings.number(key.name, 0, max) == 0)) return;
    *member = static_cast<float>(settings.required_number(key.name, min, max));
    if (key.convert != nullptr) *member = key.convert(*member);
  }

  void operator()(std::vector<uint32_t>* member) const {
    member->clear();
    if (is_null()) return;
    if (!settings.has(key.name)) settings.reject(key.name, "a list of integers");
    *member = *settings.integers(key.name, layers, min, max);
  }

  void operator()(Activation* member) const {
    const std::string name = settings.required_text(key.name);
    *member = choose(settings, key.name, name, activations, &ActivationName::name).activation;
  }

  bool is_null() const { return key.is_nullable && !settings.has(key.name); }
};

}  // namespace

std::string_view activation_name(Activation activation) {
  if (activation == Activation::gelu_tanh) return "gelu_pytorch_tanh";
  return std::ranges::find(activations, activation, &ActivationName::activation)->name;
}

bool is_derived(const ConfigKey& key) {
  return key.name.empty() && std::holds_alternative<std::monostate>(key.default_value);
}

void read_field(const ConfigReader& settings, const ConfigField& field, const ConfigKey& key,
                ModelConfig& config) {
  if (is_derived(key)) return;
  const ConfigReader source = with_default(key.name.empty() ? ConfigReader() : settings, key);
  const ValidRange& range = field.range;
  const double max = range.max_of != nullptr ? range.max_of(config) : range.max;
  std::visit(MemberReader{source, key, range.min, max, config.layers}, field.member.in(config));
}

bool holds_default(const ConfigField& field, const ConfigKey& key, ModelConfig config) {
  return std::visit(
      [&](auto* member) {
        const auto held = *member;
        read_field(ConfigReader(), field, key, config);
        return *member == held;
      },
      field.member.in(config));
}

}  // namespace tenon
