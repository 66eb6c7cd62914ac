/// The calls of libtenon that work on settings, files and plugins, for C++20. Each stands for the C
/// call of the same name, and returns its path or its JSON report.
#pragma once

#include <tenon/tenon.hpp>

namespace tenon::api {

/// See tenon_item.
struct Item {
  std::string name;
  std::string value;

  bool operator==(const Item&) const = default;
};

/// Returns false to cancel the call. If it throws, so does the call.
using OnProgress = std::function<bool(const tenon_progress& progress)>;

struct QuantizeOptions {
  OnProgress on_progress;
  std::string type;  ///< Each of these two is empty for the default.
  std::string imatrix;
  std::vector<Item> tensor_types;  ///< Each is a pattern and a type.
};

struct ImatrixOptions {
  OnProgress on_progress;
  std::string_view text;
  std::string dataset;
  uint64_t window = 0;
  uint64_t max_tokens = 0;
};

struct MergeOptions {
  OnProgress on_progress;
  tenon_merge_method method = TENON_MERGE_LINEAR;
  std::vector<double> weights;  ///< Empty, or one for each adapter.
  double position = 0;
  double density = 0;
  uint32_t rank = 0;
};

struct CheckOptions {
  OnProgress on_progress;
  std::string filter;  ///< Each of these two is empty for none.
  std::string model;
  uint64_t seed = 0;
  uint64_t device = 0;
};

namespace detail {

/// Runs `call(tenon_list*)`.
std::vector<Item> get_list(auto call) {
  tenon_list list{};
  const Owned<tenon_list, tenon_list_release> owned(&list);
  call(&list);
  std::vector<Item> items;
  items.reserve(list.count);
  for (const tenon_item& item : std::span(list.items, list.count)) {
    items.push_back({item.name, item.value});
  }
  return items;
}

/// Runs `call(options, tenon_string*)` with the C form of `given`.
std::string get_report(const LoadOptions& given, auto call) {
  tenon_string report{};
  const Owned<tenon_string, tenon_string_release> owned(&report);
  with_load_options(given, [&](const tenon_load_options* load) { return call(load, &report); });
  return {report.data, report.length};
}

/// The same for a call whose own `options` have the progress callback.
template <class Options>
std::string get_report(const OnProgress& on_progress, Options options, auto call) {
  LoadOptions given;
  given.on_progress = on_progress;
  return get_report(given, [&](const tenon_load_options* load, tenon_string* report) {
    options.on_progress = load->on_progress;
    options.user = load->user;
    return call(&options, report);
  });
}

}  // namespace detail

class Settings {
 public:
  explicit Settings(const RuntimeOptions& given = {}) {
    const std::vector<tenon_setting> views = detail::view(given.settings);
    const tenon_runtime_options options = detail::view(given, views);
    tenon_settings* settings = nullptr;
    detail::check(tenon_settings_read(&options, &settings));
    handle_.reset(settings);
  }

  std::vector<Item> values(const std::string& key) const {
    return detail::get_list([&](tenon_list* list) {
      detail::check(tenon_settings_get(handle_.get(), key.c_str(), list));
    });
  }

  /// For a key that is no list. Nothing if it is unset.
  std::optional<std::string> value(const std::string& key) const {
    const std::vector<Item> all = values(key);
    return all.empty() ? std::nullopt : std::optional(all.front().value);
  }

 private:
  detail::Owned<tenon_settings, tenon_settings_release> handle_;
};

inline std::string hub_pull(const Runtime& runtime, const std::string& name,
                            const LoadOptions& options = {}) {
  return detail::get_report(options, [&](const tenon_load_options* load, tenon_string* path) {
    return tenon_hub_pull(runtime.get(), name.c_str(), load, path);
  });
}

inline std::string hub_list(const Runtime& runtime) {
  return detail::get_string(tenon_hub_list, runtime.get());
}

inline std::string hub_remove(const Runtime& runtime, const std::string& name, uint64_t flags = 0) {
  return detail::get_string(tenon_hub_remove, runtime.get(), name.c_str(), flags);
}

inline std::string model_locate(const Runtime& runtime, const std::string& name,
                                const LoadOptions& options = {}) {
  return detail::get_report(options, [&](const tenon_load_options* load, tenon_string* path) {
    return tenon_model_locate(runtime.get(), name.c_str(), load, path);
  });
}

inline std::vector<Item> model_list_files(const Runtime& runtime, const std::string& name,
                                          const LoadOptions& options = {}) {
  return detail::get_list([&](tenon_list* files) {
    detail::with_load_options(options, [&](const tenon_load_options* load) {
      return tenon_model_list_files(runtime.get(), name.c_str(), load, files);
    });
  });
}

inline std::string model_inspect(const Runtime& runtime, const std::string& name,
                                 const LoadOptions& options = {}) {
  return detail::get_report(options, [&](const tenon_load_options* load, tenon_string* json) {
    return tenon_model_inspect(runtime.get(), name.c_str(), load, json);
  });
}

inline std::string model_short_name(const std::string& name) {
  return detail::get_string(tenon_model_short_name, name.c_str());
}

inline std::vector<Item> model_search(const std::string& folder) {
  return detail::get_list(
      [&](tenon_list* models) { detail::check(tenon_model_search(folder.c_str(), models)); });
}

inline void pin_write(const Runtime& runtime, const std::string& name, const std::string& out,
                      const LoadOptions& options = {}) {
  detail::with_load_options(options, [&](const tenon_load_options* load) {
    return tenon_pin_write(runtime.get(), name.c_str(), out.c_str(), load);
  });
}

inline void pin_check(const Runtime& runtime, const std::string& name, const std::string& pin_file,
                      const LoadOptions& options = {}) {
  detail::with_load_options(options, [&](const tenon_load_options* load) {
    return tenon_pin_check(runtime.get(), name.c_str(), pin_file.c_str(), load);
  });
}

inline std::vector<Item> quantize_list_types() {
  return detail::get_list(
      [](tenon_list* types) { detail::check(tenon_quantize_list_types(types)); });
}

inline std::string quantize(const Runtime& runtime, const std::string& name, const std::string& out,
                            const QuantizeOptions& given = {}) {
  std::vector<tenon_item> types;
  types.reserve(given.tensor_types.size());
  for (const Item& item : given.tensor_types) {
    types.push_back({item.name.c_str(), item.value.c_str()});
  }
  auto options = detail::sized<tenon_quantize_options>();
  options.type = detail::or_null(given.type);
  options.imatrix = detail::or_null(given.imatrix);
  options.tensor_types = types.data();
  options.tensor_type_count = types.size();
  return detail::get_report(given.on_progress, options, [&](auto* all, tenon_string* json) {
    return tenon_quantize(runtime.get(), name.c_str(), out.c_str(), all, json);
  });
}

inline std::string imatrix_collect(const Runtime& runtime, const std::string& name,
                                   const std::string& out, const ImatrixOptions& given) {
  auto options = detail::sized<tenon_imatrix_options>();
  options.text = given.text.data();
  options.text_length = given.text.size();
  options.dataset = detail::or_null(given.dataset);
  options.window = given.window;
  options.max_tokens = given.max_tokens;
  return detail::get_report(given.on_progress, options, [&](auto* all, tenon_string* json) {
    return tenon_imatrix_collect(runtime.get(), name.c_str(), out.c_str(), all, json);
  });
}

inline std::string adapter_merge(const Runtime& runtime, const std::vector<std::string>& adapters,
                                 const std::string& out, const MergeOptions& given = {}) {
  if (!given.weights.empty() && given.weights.size() != adapters.size()) {
    throw std::invalid_argument("a merge takes one weight for each adapter, or none");
  }
  const std::vector<const char*> folders = detail::c_strings(adapters);
  auto options = detail::sized<tenon_merge_options>();
  options.method = given.method;
  options.weights = given.weights.empty() ? nullptr : given.weights.data();
  options.position = given.position;
  options.density = given.density;
  options.rank = given.rank;
  return detail::get_report(given.on_progress, options, [&](auto* all, tenon_string* json) {
    return tenon_adapter_merge(runtime.get(), folders.data(), folders.size(), out.c_str(), all,
                               json);
  });
}

inline std::string plugin_install(const Runtime& runtime, const std::string& path,
                                  uint64_t flags = 0) {
  return detail::get_string(tenon_plugin_install, runtime.get(), path.c_str(), flags);
}

inline std::string plugin_remove(const Runtime& runtime, const std::string& name,
                                 uint64_t flags = 0) {
  return detail::get_string(tenon_plugin_remove, runtime.get(), name.c_str(), flags);
}

inline std::string plugin_check(const Runtime& runtime, const std::string& plugin,
                                const CheckOptions& given = {}) {
  auto options = detail::sized<tenon_check_options>();
  options.filter = detail::or_null(given.filter);
  options.model = detail::or_null(given.model);
  options.seed = given.seed;
  options.device = given.device;
  return detail::get_report(given.on_progress, options, [&](auto* all, tenon_string* json) {
    return tenon_plugin_check(runtime.get(), plugin.c_str(), all, json);
  });
}

}  // namespace tenon::api
