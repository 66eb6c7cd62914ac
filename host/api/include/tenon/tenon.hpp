/// libtenon for C++20: handles that release themselves, and errors as exceptions. The rules of
/// tenon.h hold for each call. <tenon/tools.hpp> has the calls on settings, files and plugins.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <tuple>
#include <utility>

#include <tenon/cpp/detail.hpp>
#include <tenon/cpp/types.hpp>

namespace tenon::api {

/// Destroying it cancels the request, as tenon_request_release does.
class [[nodiscard]] Request {
 public:
  Request() = default;

  void cancel() const { tenon_request_cancel(get()); }

  /// Throws if the request failed.
  Result wait() const { return *wait_ms(TENON_WAIT_FOREVER); }

  /// The same, but gives nothing if the time runs out.
  std::optional<Result> wait_for(std::chrono::milliseconds timeout) const {
    return wait_ms(static_cast<int32_t>(std::clamp<int64_t>(timeout.count(), 0, INT32_MAX)));
  }

  tenon_request* get() const { return handle_.get(); }

 private:
  friend class Model;

  Request(Callbacks callbacks, auto submit) {
    auto listener = std::make_unique<detail::Listener>();
    listener->callbacks = std::move(callbacks);
    caught_ = listener->caught;
    const tenon_callbacks table = listener->table();
    tenon_request* request = nullptr;
    detail::check(submit(&table, &request));
    if (table.release_user != nullptr) std::ignore = listener.release();
    handle_.reset(request);
  }

  std::optional<Result> wait_ms(int32_t timeout) const {
    auto result = detail::sized<Result>();
    detail::check(tenon_request_wait(get(), timeout, &result));
    if (result.reason == TENON_FINISH_NONE) return std::nullopt;
    caught_->rethrow();
    return result;
  }

  std::shared_ptr<detail::Caught> caught_;
  detail::Owned<tenon_request, tenon_request_release> handle_;
};

/// The events of requests, to poll for in place of callbacks.
class EventQueue {
 public:
  /// See tenon_event_queue_options.
  explicit EventQueue(uint64_t flags = 0, uint64_t max_bytes = 0) {
    auto options = detail::sized<tenon_event_queue_options>();
    options.flags = flags;
    options.max_bytes = max_bytes;
    tenon_event_queue* queue = nullptr;
    detail::check(tenon_event_queue_create(&options, &queue));
    handle_.reset(queue);
  }

  /// Submit a request with these as its callbacks. Each of its events then carries `user`.
  Callbacks events(void* user = nullptr) const {
    Callbacks callbacks;
    callbacks.queue = get();
    callbacks.user = user;
    return callbacks;
  }

  /// The kind is TENON_EVENT_NONE if the time runs out. Its pointers last until the next poll.
  tenon_event poll(int32_t timeout_ms = TENON_WAIT_FOREVER) const {
    auto event = detail::sized<tenon_event>();
    detail::check(tenon_event_queue_poll(get(), timeout_ms, &event));
    return event;
  }

  int fd() const {
    int fd = -1;
    detail::check(tenon_event_queue_get_fd(get(), &fd));
    return fd;
  }

  tenon_event_queue* get() const { return handle_.get(); }

 private:
  detail::Owned<tenon_event_queue, tenon_event_queue_release> handle_;
};

/// `reference` is empty, or another model's row of the same length.
inline tenon_score score_token(std::span<const float> logits, Token token,
                               std::span<const float> reference = {}) {
  if (!reference.empty() && reference.size() != logits.size()) {
    throw std::invalid_argument("the two rows of logits differ in length");
  }
  auto score = detail::sized<tenon_score>();
  detail::check(tenon_score_token(logits.data(), reference.empty() ? nullptr : reference.data(),
                                  logits.size(), token, &score));
  return score;
}

class Tokenizer {
 public:
  explicit Tokenizer(tenon_tokenizer* owned) : handle_(owned) {}

  std::vector<Token> tokenize(std::string_view text, bool add_special = true) const {
    return detail::get_tokens(tenon_tokenize, get(), text.data(), text.size(),
                              detail::flag_if(!add_special, TENON_TOKENIZE_NO_SPECIAL));
  }

  std::string detokenize(std::span<const Token> ids) const {
    return detail::get_string(tenon_detokenize, get(), ids.data(), ids.size());
  }

  std::string token_bytes(Token id) const {
    return detail::get_string(tenon_token_bytes, get(), id);
  }

  std::string chat_template() const {
    return detail::get_string(tenon_tokenizer_get_chat_template, get());
  }

  std::vector<Token> chat(const std::vector<Message>& messages,
                          const ChatOptions& options = {}) const {
    std::vector<tenon_chat_message> views;
    views.reserve(messages.size());
    for (const Message& message : messages) {
      views.push_back({message.role.c_str(), message.content.data(), message.content.size()});
    }
    tenon_chat chat = describe(options);
    chat.messages = views.data();
    chat.message_count = views.size();
    return detail::get_tokens(tenon_tokenize_chat, get(), &chat);
  }

  std::vector<Token> chat_json(const std::string& messages, const ChatOptions& options = {}) const {
    tenon_chat chat = describe(options);
    chat.messages_json = messages.c_str();
    return detail::get_tokens(tenon_tokenize_chat, get(), &chat);
  }

  tenon_tokenizer* get() const { return handle_.get(); }

 private:
  friend class Model;

  static tenon_chat describe(const ChatOptions& options) {
    auto chat = detail::sized<tenon_chat>();
    chat.flags = detail::flag_if(!options.reply_prompt, TENON_CHAT_NO_REPLY_PROMPT) |
                 detail::flag_if(options.open_answer, TENON_CHAT_OPEN_ANSWER) |
                 detail::flag_if(options.as_given, TENON_CHAT_AS_GIVEN) |
                 detail::flag_if(options.continues, TENON_CHAT_CONTINUE);
    chat.tools_json = detail::or_null(options.tools_json);
    chat.variables_json = detail::or_null(options.variables_json);
    return chat;
  }

  detail::Owned<tenon_tokenizer, tenon_tokenizer_release> handle_;
};

class ReplyFormat {
 public:
  explicit ReplyFormat(tenon_reply_format* owned) : handle_(owned) {}

  std::string_view unenforced() const { return tenon_reply_format_get_unenforced(get()); }

  tenon_reply_format* get() const { return handle_.get(); }

 private:
  detail::Owned<tenon_reply_format, tenon_reply_format_release> handle_;
};

/// An image or a video.
class Media {
 public:
  explicit Media(tenon_media* owned) : handle_(owned) {}

  tenon_media* get() const { return handle_.get(); }

 private:
  detail::Owned<tenon_media, tenon_media_release> handle_;
};

class Prompt {
 public:
  explicit Prompt(tenon_prompt* owned) : handle_(owned) {}

  std::span<const Token> ids() const {
    const Token* ids = nullptr;
    size_t count = 0;
    detail::check(tenon_prompt_get_ids(get(), &ids, &count));
    return {ids, count};
  }

  tenon_prompt* get() const { return handle_.get(); }

 private:
  detail::Owned<tenon_prompt, tenon_prompt_release> handle_;
};

class Model {
 public:
  explicit Model(tenon_model* owned) : handle_(owned) {}

  tenon_model_info info() const {
    auto info = detail::sized<tenon_model_info>();
    detail::check(tenon_model_get_info(get(), &info));
    return info;
  }

  tenon_memory memory(int32_t device = TENON_ALL_DEVICES) const {
    auto memory = detail::sized<tenon_memory>();
    detail::check(tenon_model_get_memory(get(), device, &memory));
    return memory;
  }

  tenon_model_stats stats() const {
    auto stats = detail::sized<tenon_model_stats>();
    detail::check(tenon_model_get_stats(get(), &stats));
    return stats;
  }

  tenon_sampling sampling() const {
    auto sampling = detail::sized<tenon_sampling>();
    detail::check(tenon_model_get_sampling(get(), &sampling));
    return sampling;
  }

  std::string explain(tenon_report_form form = TENON_REPORT_TEXT) const {
    return detail::get_string(tenon_model_explain, get(), form);
  }

  void start_profile() const { detail::check(tenon_model_start_profile(get())); }
  std::string stop_profile() const { return detail::get_string(tenon_model_stop_profile, get()); }

  double measure_bandwidth(int32_t device) const {
    double bytes_per_s = 0;
    detail::check(tenon_model_measure_bandwidth(get(), device, &bytes_per_s));
    return bytes_per_s;
  }

  Tokenizer tokenizer() const {
    tenon_tokenizer* tokenizer = nullptr;
    detail::check(tenon_model_get_tokenizer(get(), &tokenizer));
    return Tokenizer(tokenizer);
  }

  ReplyFormat reply_format(const ReplyOptions& given = {}) const {
    auto options = detail::sized<tenon_reply_options>();
    options.flags = detail::flag_if(given.lenient, TENON_REPLY_LENIENT) |
                    detail::flag_if(given.single_call, TENON_REPLY_SINGLE_CALL) |
                    detail::flag_if(!given.reasoning, TENON_REPLY_NO_REASONING) |
                    detail::flag_if(!given.chat, TENON_REPLY_NOT_CHAT) |
                    detail::flag_if(given.continues, TENON_REPLY_CONTINUES);
    const std::vector<const char*> allowed = detail::c_strings(given.allowed_tools);
    options.allowed_tools = allowed.data();
    options.allowed_tool_count = allowed.size();
    options.json_schema = detail::or_null(given.json_schema);
    options.tools_json = detail::or_null(given.tools_json);
    options.tool_name = detail::or_null(given.tool_name);
    options.tool_choice = given.tool_choice;
    tenon_reply_format* format = nullptr;
    detail::check(tenon_reply_format_create(get(), &options, &format));
    return ReplyFormat(format);
  }

  /// `kind` is TENON_MEDIA_IMAGE or TENON_MEDIA_VIDEO.
  Media media(uint64_t kind, std::string_view bytes, const std::string& name) const {
    tenon_media* media = nullptr;
    detail::check(
        tenon_media_create(get(), kind, bytes.data(), bytes.size(), name.c_str(), &media));
    return Media(media);
  }

  /// `media` are what the image and video parts of `messages_json` stand for, in order.
  Prompt prompt(const std::string& messages_json, std::span<const tenon_media* const> media,
                const ChatOptions& options = {}) const {
    tenon_chat chat = Tokenizer::describe(options);
    chat.messages_json = messages_json.c_str();
    tenon_prompt* prompt = nullptr;
    detail::check(tenon_prompt_create(get(), &chat, media.data(), media.size(), &prompt));
    return Prompt(prompt);
  }

  Request generate(std::span<const Token> prompt, const GenerateOptions& options = {},
                   Callbacks callbacks = {}) const {
    return start(options, std::move(callbacks), [&](auto... rest) {
      return tenon_generate(get(), prompt.data(), prompt.size(), rest...);
    });
  }

  Request generate(const Prompt& prompt, const GenerateOptions& options = {},
                   Callbacks callbacks = {}) const {
    return start(options, std::move(callbacks),
                 [&](auto... rest) { return tenon_generate_prompt(get(), prompt.get(), rest...); });
  }

  Request logits(std::span<const Token> ids, Callbacks callbacks) const {
    return {std::move(callbacks), [&](const tenon_callbacks* table, tenon_request** request) {
              return tenon_logits(get(), ids.data(), ids.size(), table, request);
            }};
  }

  Request embed(std::span<const Token> ids, Callbacks callbacks, const std::string& adapter = {},
                const Owner& whose = {}) const {
    const tenon_owner owner = detail::view(whose);
    const tenon_embed_options options{sizeof options, detail::or_null(adapter), &owner};
    return {std::move(callbacks), [&](const tenon_callbacks* table, tenon_request** request) {
              return tenon_embed(get(), ids.data(), ids.size(), &options, table, request);
            }};
  }

  /// With no `prompt_name`, the model's default prompt goes before the text. With "", none does.
  EmbedInput prepare_embedding(std::string_view text,
                               const std::optional<std::string>& prompt_name = {}) const {
    return detail::get_embed_input(tenon_embed_prepare_text, get(), text.data(), text.size(),
                                   prompt_name ? prompt_name->c_str() : nullptr);
  }

  EmbedInput prepare_embedding(std::span<const Token> ids) const {
    return detail::get_embed_input(tenon_embed_prepare_ids, get(), ids.data(), ids.size());
  }

  /// A score for each document. It blocks.
  std::vector<float> rerank(const std::string& query, std::span<const std::string> documents,
                            const std::string& adapter = {}) const {
    std::vector<const char*> texts;
    texts.reserve(documents.size());
    for (const std::string& document : documents) texts.push_back(document.c_str());
    const tenon_embed_options options{sizeof options, detail::or_null(adapter), nullptr};
    std::vector<float> scores(texts.size());
    detail::check(
        tenon_rerank(get(), query.c_str(), texts.data(), texts.size(), &options, scores.data()));
    return scores;
  }

  EmbedInput prepare_pair(const RerankPair& given) const {
    const tenon_rerank_pair pair{sizeof pair,
                                 given.query.data(),
                                 given.query.size(),
                                 given.document.data(),
                                 given.document.size(),
                                 given.prompt_name ? given.prompt_name->c_str() : nullptr,
                                 given.max_document_tokens};
    return detail::get_embed_input(tenon_rerank_prepare, get(), &pair);
  }

  Request embed_prepared(EmbedInput given, Callbacks callbacks, const std::string& adapter = {},
                         const Owner& whose = {}) const {
    const tenon_owner owner = detail::view(whose);
    const tenon_embed_options options{sizeof options, detail::or_null(adapter), &owner};
    const tenon_embed_input input{.size = sizeof input,
                                  .ids = {given.ids.data(), given.ids.size()},
                                  .cut_tokens = given.cut_tokens,
                                  .unpooled_tokens = given.unpooled_tokens,
                                  .second_text = given.second_text};
    return {std::move(callbacks), [&](const tenon_callbacks* table, tenon_request** request) {
              return tenon_embed_prepared(get(), &input, &options, table, request);
            }};
  }

  tenon_model* get() const { return handle_.get(); }

 private:
  static Request start(const GenerateOptions& given, Callbacks callbacks, auto submit) {
    const std::vector<const char*> stops = detail::c_strings(given.stop_strings);
    auto options = detail::sized<tenon_generate_options>();
    options.flags = detail::flag_if(given.ignore_end, TENON_GENERATE_IGNORE_END) |
                    detail::flag_if(!given.prefix_cache, TENON_GENERATE_NO_PREFIX_CACHE) |
                    detail::flag_if(given.continue_text, TENON_GENERATE_CONTINUE_TEXT) |
                    detail::flag_if(given.prompt_logprobs, TENON_GENERATE_PROMPT_LOGPROBS) |
                    detail::flag_if(given.end_logprobs, TENON_GENERATE_END_LOGPROBS) |
                    detail::flag_if(given.prompt_only, TENON_GENERATE_PROMPT_ONLY) |
                    detail::flag_if(given.last_logits, TENON_GENERATE_LAST_LOGITS) |
                    detail::flag_if(!given.speculation, TENON_GENERATE_NO_SPECULATION);
    options.max_tokens = given.max_tokens;
    options.sampling = given.sampling ? &*given.sampling : nullptr;
    options.stop_strings = stops.data();
    options.stop_string_count = stops.size();
    options.top_logprobs = given.top_logprobs;
    options.adapter = detail::or_null(given.adapter);
    options.format = given.format;
    const tenon_owner owner = detail::view(given.owner);
    options.owner = &owner;
    return {std::move(callbacks), [&](const tenon_callbacks* table, tenon_request** request) {
              return submit(&options, table, request);
            }};
  }

  detail::Owned<tenon_model, tenon_model_release> handle_;
};

class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(tenon_reservation* owned) : handle_(owned) {}

  void resize(uint64_t bytes) { detail::check(tenon_reservation_resize(handle_.get(), bytes)); }

 private:
  detail::Owned<tenon_reservation, tenon_reservation_release> handle_;
};

class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& given = {}) {
    using OnLog = decltype(given.on_log);
    const std::vector<tenon_setting> settings = detail::view(given.settings);
    auto on_log = std::make_unique<OnLog>(given.on_log);
    tenon_runtime_options options = detail::view(given, settings);
    options.user = on_log.get();
    options.on_log = [](void* user, tenon_log_level level, const char* message) noexcept {
      if (const OnLog& callback = *static_cast<OnLog*>(user)) callback(level, message);
    };
    options.release_user = [](void* user) { delete static_cast<OnLog*>(user); };
    tenon_runtime* runtime = nullptr;
    detail::check(tenon_runtime_create(&options, &runtime));
    std::ignore = on_log.release();
    handle_.reset(runtime);
  }

  std::string list_plugins() const { return detail::get_string(tenon_runtime_list_plugins, get()); }

  void start_backends() const { detail::check(tenon_runtime_start_backends(get())); }

  tenon_memory_account memory() const {
    auto account = detail::sized<tenon_memory_account>();
    detail::check(tenon_runtime_get_memory(get(), &account));
    return account;
  }

  Reservation reserve_memory(uint64_t bytes) const {
    tenon_reservation* reservation = nullptr;
    detail::check(tenon_reservation_create(get(), bytes, &reservation));
    return Reservation(reservation);
  }

  tenon_ceilings measure_ceilings() const {
    auto ceilings = detail::sized<tenon_ceilings>();
    detail::check(tenon_runtime_measure_ceilings(get(), &ceilings));
    return ceilings;
  }

  Model load_model(const std::string& name, const LoadOptions& options = {}) const {
    return Model(detail::load<tenon_model*>(tenon_model_load, get(), name, options));
  }

  tenon_estimate estimate_model(const std::string& name, const LoadOptions& options = {}) const {
    return detail::load(tenon_model_estimate, get(), name, options,
                        detail::sized<tenon_estimate>());
  }

  void verify_model(const std::string& name, const LoadOptions& options = {}) const {
    detail::with_load_options(options, [&](const tenon_load_options* given) {
      return tenon_model_verify(get(), name.c_str(), given);
    });
  }

  Tokenizer load_tokenizer(const std::string& name, const LoadOptions& options = {}) const {
    return Tokenizer(detail::load<tenon_tokenizer*>(tenon_tokenizer_load, get(), name, options));
  }

  tenon_runtime* get() const { return handle_.get(); }

 private:
  detail::Owned<tenon_runtime, tenon_runtime_release> handle_;
};

}  // namespace tenon::api
