#include <algorithm>
#include <array>
#include <cstdint>

#include "loaders/config/keys.hpp"

namespace tenon {
namespace {

template <auto field, uint32_t low, uint32_t high>
void assign_count(const Assignment& a) {
  a.settings.model.*field = a.count(low, high);
}

void assign_kv_type(const Assignment& a) {
  a.settings.model.kv_type = static_cast<KvType>(a.value.choice(kv_type_names));
}

void assign_weights(const Assignment& a) {
  a.settings.model.weights = static_cast<WeightMode>(a.value.choice(weight_mode_names));
}

void assign_memory_limit(const Assignment& a) {
  a.settings.model.memory_limit = a.value.scalar() == "0" ? 0 : a.value.bytes(uint64_t{1} << 50);
}

void assign_draft_model(const Assignment& a) {
  a.settings.draft_model = a.value.string().empty() ? "" : a.model(a.value.text);
}

void assign_vision(const Assignment& a) {
  a.settings.vision.mode = static_cast<VisionMode>(a.value.choice(vision_mode_names));
}

void assign_mmproj(const Assignment& a) {
  a.settings.vision.mmproj = a.value.string().empty() ? "" : a.path(a.value.text);
}

void assign_max_image_tokens(const Assignment& a) {
  a.settings.vision.max_image_tokens = a.count(0, max_context);
}

void assign_pins(const Assignment& a) {
  a.settings.pins.clear();
  for (const ConfigValue& item : a.value.list()) {
    if (item.string().empty()) item.reject("a file");
    a.settings.pins.push_back(a.path(item.text));
  }
}

using O = ModelOptions;

constexpr std::array model_key_table{
    SettingKey{"context", "TENON_CONTEXT", assign_count<&O::context, 0, max_context>},
    SettingKey{"kv_type", "TENON_KV_TYPE", assign_kv_type},
    SettingKey{"kv_window", "TENON_KV_WINDOW", assign_count<&O::kv_window, 0, max_context>},
    SettingKey{"kv_first", "TENON_KV_FIRST", assign_count<&O::kv_first, 0, max_context>},
    SettingKey{"step_rows", "TENON_STEP_ROWS", assign_count<&O::step_rows, 1, max_step_rows>},
    SettingKey{"prompt_rows", "TENON_PROMPT_ROWS", assign_count<&O::prompt_rows, 1, max_step_rows>},
    SettingKey{"max_sequences", "TENON_MAX_SEQUENCES",
               assign_count<&O::max_sequences, 0, max_step_rows>},
    SettingKey{"cache_tokens", "TENON_CACHE_TOKENS", assign_count<&O::cache_tokens, 0, INT32_MAX>},
    SettingKey{"cache_states", "TENON_CACHE_STATES",
               assign_count<&O::cache_states, 0, max_cache_states>},
    SettingKey{"draft_tokens", "TENON_DRAFT_TOKENS",
               assign_count<&O::draft_tokens, 0, max_draft_tokens>},
    SettingKey{"draft_model", "TENON_DRAFT_MODEL", assign_draft_model},
    SettingKey{"lora", "TENON_LORA", assign_adapters},
    SettingKey{"vision", "TENON_VISION", assign_vision},
    SettingKey{"mmproj", "TENON_MMPROJ", assign_mmproj},
    SettingKey{"max_image_tokens", "TENON_MAX_IMAGE_TOKENS", assign_max_image_tokens},
    SettingKey{"require_pin", "TENON_REQUIRE_PIN", assign_pins},
    SettingKey{"memory_limit", "TENON_MEMORY_LIMIT", assign_memory_limit},
    SettingKey{"weights", "TENON_WEIGHTS", assign_weights},
    SettingKey{"count_experts", nullptr,
               [](const Assignment& a) { a.settings.count_experts = a.value.boolean(); }},
};

}  // namespace

std::string Assignment::model(const std::string& text) const {
  const std::filesystem::path full = path(text);
  const bool may_be_repo = std::ranges::count(text, '/') == 1 && !text.starts_with('.') &&
                           !text.starts_with('~') && !text.ends_with(".gguf");
  std::error_code ignored;
  return may_be_repo && !std::filesystem::exists(full, ignored) ? text : full.string();
}

std::span<const SettingKey> model_keys() { return model_key_table; }

}  // namespace tenon
