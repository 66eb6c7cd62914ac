/// How <tenon/tenon.hpp> crosses into C. Programs use none of it.
#pragma once

#include <exception>
#include <memory>

#include <tenon/cpp/types.hpp>

namespace tenon::api::detail {

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

template <class Object, auto release>
using Owned = std::unique_ptr<Object, Releaser<release>>;

inline void check(tenon_error* error) {
  const Owned<tenon_error, tenon_error_release> owned(error);
  if (owned) throw Error(error);
}

template <class Struct>
Struct sized() {
  Struct value{};
  value.size = sizeof(Struct);
  return value;
}

inline uint64_t flag_if(bool condition, uint64_t flag) { return condition ? flag : 0; }
inline const char* or_null(const std::string& text) {
  return text.empty() ? nullptr : text.c_str();
}

inline std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

std::string get_string(auto call, auto... arguments) {
  tenon_string string{};
  const Owned<tenon_string, tenon_string_release> owned(&string);
  check(call(arguments..., &string));
  return {string.data, string.length};
}

std::vector<Token> get_tokens(auto call, auto... arguments) {
  tenon_tokens tokens{};
  const Owned<tenon_tokens, tenon_tokens_release> owned(&tokens);
  check(call(arguments..., &tokens));
  return {tokens.ids, tokens.ids + tokens.count};
}

EmbedInput get_embed_input(auto call, auto... arguments) {
  tenon_embed_input input{};
  input.size = sizeof input;
  const Owned<tenon_tokens, tenon_tokens_release> owned(&input.ids);
  check(call(arguments..., &input));
  return {{input.ids.ids, input.ids.ids + input.ids.count},
          input.cut_tokens,
          input.unpooled_tokens,
          input.second_text};
}

/// Carries an exception across the library, which callbacks must not unwind.
struct Caught {
  std::exception_ptr exception;

  bool run(auto body) noexcept {
    try {
      return !exception && body();
    } catch (...) {
      exception = std::current_exception();
      return false;
    }
  }
  void rethrow() const {
    if (exception) std::rethrow_exception(exception);
  }
};

inline std::vector<tenon_setting> view(const std::vector<Setting>& settings) {
  std::vector<tenon_setting> views;
  views.reserve(settings.size());
  for (const Setting& setting : settings) {
    views.push_back({setting.key.c_str(), setting.value.c_str(), or_null(setting.origin)});
  }
  return views;
}

inline tenon_owner view(const Owner& owner) {
  return {sizeof(tenon_owner), owner.job, or_null(owner.cache_scope), or_null(owner.end_user),
          owner.shared_tokens};
}

/// Without the log. It points into both arguments.
inline tenon_runtime_options view(const RuntimeOptions& given,
                                  const std::vector<tenon_setting>& settings) {
  auto options = sized<tenon_runtime_options>();
  options.flags = flag_if(given.use_environment, TENON_RUNTIME_ENVIRONMENT) |
                  flag_if(given.use_default_config, TENON_RUNTIME_DEFAULT_CONFIG);
  options.config_file = or_null(given.config_file);
  options.settings = settings.data();
  options.setting_count = settings.size();
  options.memory_budget = given.memory_budget;
  return options;
}

/// Runs `call(options)` with the C form of `given`, and throws its error or the callback's.
void with_load_options(const LoadOptions& given, auto call) {
  struct Loading {
    const LoadOptions& given;
    Caught caught;
  } loading{given, {}};
  const std::vector<tenon_setting> settings = view(given.settings);
  auto options = sized<tenon_load_options>();
  options.settings = settings.data();
  options.setting_count = settings.size();
  options.other_models = given.other_models;
  options.user = &loading;
  options.on_progress = [](void* user, const tenon_progress* progress) {
    auto& self = *static_cast<Loading*>(user);
    const auto& callback = self.given.on_progress;
    return !callback || self.caught.run([&] { return callback(*progress); });
  };
  Owned<tenon_error, tenon_error_release> error(call(&options));
  loading.caught.rethrow();
  check(error.release());
}

/// Makes a call that takes a model's name and tenon_load_options, and fills `result`.
template <class Result>
Result load(auto call, tenon_runtime* runtime, const std::string& name, const LoadOptions& given,
            Result result = {}) {
  with_load_options(given, [&](const tenon_load_options* options) {
    return call(runtime, name.c_str(), options, &result);
  });
  return result;
}

/// A request's callbacks, which the library owns once it has accepted the request.
struct Listener {
  Callbacks callbacks;
  std::shared_ptr<Caught> caught = std::make_shared<Caught>();

  static void on_token(void* user, tenon_request* request, Token token, const char* text,
                       size_t length) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_token(token, {text, length}); });
  }
  static void on_logits(void* user, tenon_request* request, uint32_t position, const float* logits,
                        size_t count) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_logits(position, {logits, count}); });
  }
  static void on_start(void* user, tenon_request* request) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_start(); });
  }
  static void on_logprobs(void* user, tenon_request* request, const tenon_logprobs* logprobs) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_logprobs(*logprobs); });
  }
  static void on_part(void* user, tenon_request* request, tenon_part_kind kind, const char* text,
                      size_t length) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_part(kind, {text, length}); });
  }
  static void on_embedding(void* user, tenon_request* request, const float* vector, size_t count) {
    auto& self = *static_cast<Listener*>(user);
    self.run(request, [&] { return self.callbacks.on_embedding({vector, count}); });
  }
  static void on_finish(void* user, tenon_request* /*request*/, const Result* result,
                        const tenon_error* error) {
    auto& self = *static_cast<Listener*>(user);
    Caught late;
    late.run([&] {
      const std::optional<Error> failure = error ? std::optional(Error(error)) : std::nullopt;
      self.callbacks.on_finish(*result, failure ? &*failure : nullptr);
      return true;
    });
    if (!self.caught->exception) *self.caught = late;
  }

  void run(tenon_request* request, auto body) const {
    if (!caught->run(body)) tenon_request_cancel(request);
  }

  tenon_callbacks table() {
    auto table = sized<tenon_callbacks>();
    if (callbacks.on_token) table.on_token = on_token;
    if (callbacks.on_logits) table.on_logits = on_logits;
    if (callbacks.on_finish) table.on_finish = on_finish;
    if (callbacks.on_start) table.on_start = on_start;
    if (callbacks.on_logprobs) table.on_logprobs = on_logprobs;
    if (callbacks.on_part) table.on_part = on_part;
    if (callbacks.on_embedding) table.on_embedding = on_embedding;
    table.queue = callbacks.queue;
    table.user = table.queue != nullptr ? callbacks.user : this;
    if (table.queue == nullptr) {
      table.release_user = [](void* user) { delete static_cast<Listener*>(user); };
    }
    return table;
  }
};

}  // namespace tenon::api::detail
