#include "host/api/runtime.hpp"
#include "loaders/config/setting_values.hpp"

using namespace tenon::library;

struct tenon_settings {
  tenon::Settings state;
};

tenon_error* tenon_settings_read(const tenon_runtime_options* options, tenon_settings** settings) {
  return guarded([&] {
    cleared(settings, "settings");
    *settings = new tenon_settings{read_settings(read_struct(options, "options"))};
  });
}

tenon_error* tenon_settings_get(const tenon_settings* settings, const char* key,
                                tenon_list* values) {
  return guarded([&] {
    cleared(values, "values");
    std::vector<OwnedItem> items;
    for (const auto& [name, text] :
         setting_values(required(settings, "settings").state, required_text(key, "key"))) {
      items.push_back({name, text});
    }
    *values = export_list(items);
  });
}

void tenon_settings_release(tenon_settings* settings) { delete settings; }
