#include <array>
#include <limits>

#include "loaders/config/keys.hpp"

namespace tenon {
namespace {

constexpr std::array keys{
    SettingKey{"context", "TENON_CONTEXT",
               [](const Assignment& a) { a.settings.model.context = a.count(0, max_context); }},
    SettingKey{"kv_type", "TENON_KV_TYPE",
               [](const Assignment& a) {
                 a.settings.model.kv_type = static_cast<KvType>(a.value.choice(kv_type_names));
               }},
    SettingKey{"step_rows", "TENON_STEP_ROWS",
               [](const Assignment& a) { a.settings.model.step_rows = a.count(1, max_step_rows); }},
    SettingKey{
        "max_sequences", "TENON_MAX_SEQUENCES",
        [](const Assignment& a) { a.settings.model.max_sequences = a.count(1, max_step_rows); }},
    SettingKey{"cache_tokens", "TENON_CACHE_TOKENS",
               [](const Assignment& a) {
                 a.settings.model.cache_tokens = a.count(0, std::numeric_limits<int32_t>::max());
               }},
};

}  // namespace

std::span<const SettingKey> model_keys() { return keys; }

}  // namespace tenon
