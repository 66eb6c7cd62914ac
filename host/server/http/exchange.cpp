#include "host/server/http/exchange.hpp"

#include <algorithm>
#include <cctype>

#include "host/common/random.hpp"
#include "host/server/anthropic/messages.hpp"
#include "host/server/http/access.hpp"
#include "host/server/http/routes.hpp"
#include "host/server/jobs/responder.hpp"
#include "host/server/jobs/services.hpp"
#include "host/server/openai/replies.hpp"

namespace tenon::server {
namespace {

constexpr int client_left = 499;  // As nginx has it.
constexpr size_t max_quoted = 200;

std::string choose_id(std::string_view given) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  };
  const bool usable = !given.empty() && given.size() <= 64 && std::ranges::all_of(given, is_plain);
  return usable ? std::string(given) : random_id("req_");
}

/// Anthropic's clients send this header on every route, /v1/models included.
bool is_from_anthropic_client(const Request& request) {
  return !request.header("anthropic-version").empty();
}

Refusal format_error(const Route* route, const Request& request, const ApiError& error) {
  if (route != nullptr && route->refuse != nullptr) return route->refuse(error);
  if (is_from_anthropic_client(request)) return anthropic::refuse(error);
  return {error.status, openai::write_error(error)};
}

void add_job_fields(const Job& job, std::vector<LogField>& fields) {
  if (!job.model().empty()) fields.push_back({"model", job.model()});
  if (!job.acceptance()) return;
  const Usage usage = job.usage();
  fields.push_back({"prompt_tokens", usage.prompt_tokens});
  fields.push_back({"cached_tokens", usage.cached_tokens});
  fields.push_back({"generated_tokens", usage.generated_tokens});
  if (!job.acceptance()->unenforced.empty())
    fields.push_back({"unenforced", job.acceptance()->unenforced});
}

}  // namespace

Exchange::Exchange(Services& services, Request request, Callback wake)
    : services_(services),
      request_(std::move(request)),
      wake_(std::move(wake)),
      id_(choose_id(request_.header("x-request-id"))),
      route_(find_route(request_.path)),
      body_(std::make_shared<Body>(services.runtime)) {}

Exchange::~Exchange() {
  if (!is_recorded_) record(client_left, nullptr);
}

bool Exchange::admit() {
  try {
    check_host(request_, services_.settings, services_.is_loopback);
    if (is_preflight(request_)) {
      answer_ = whole(answer_preflight(request_, services_.settings), "");
    } else {
      check_request();
    }
  } catch (const ApiError& error) {
    refuse(error);
  }
  return !answer_;
}

/// The key comes first, so that without it nothing shows which routes exist.
void Exchange::check_request() {
  if (!services_.settings.api_keys.empty() && (route_ == nullptr || !route_->is_public)) {
    client_ = identify(request_, services_.keys);
  }
  if (route_ == nullptr) {
    throw ApiError(404, "not_found", "there is no route " + request_.path.substr(0, max_quoted));
  }
  if (!route_->allows(request_.method)) {
    throw ApiError(405, "method_not_allowed",
                   fmt::format("{} takes only {}", route_->pattern, route_->methods()));
  }
  check_origin(request_, services_.settings);
  if (route_->post != nullptr) services_.rate_limit.admit(client_.value_or(0));
}

bool Exchange::receive(std::string_view piece) {
  try {
    body_->append(piece);
  } catch (...) {
    body_.reset();
    refuse(to_api_error(std::current_exception()));
  }
  return !answer_;
}

void Exchange::start() {
  if (answer_) return;
  try {
    if (route_->post != nullptr) {
      responder_ =
          std::make_unique<Responder>(services_, client_.value_or(0), route_->post, body_, wake_);
    } else {
      answer_ = route_->get(services_, request_.path.substr(route_->prefix().size()));
    }
  } catch (...) {
    refuse(to_api_error(std::current_exception()));
  }
}

void Exchange::refuse(const ApiError& error) {
  Refusal refusal = format_error(route_, request_, error);
  Head head{.status = refusal.status, .content_type = json_type};
  if (error.status == 401) head.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 405) head.headers.emplace_back("Allow", route_->methods());
  if (error.status == 429)
    head.headers.emplace_back("Retry-After", std::to_string(error.retry_after));
  // OpenAI's and Anthropic's clients retry a 408 and a 429 unless this tells them not to.
  if (error.is_final) head.headers.emplace_back("X-Should-Retry", "false");
  answer_ = whole(std::move(head), std::move(refusal.body));
  error_ = error;
  error_->status = refusal.status;
}

Output Exchange::poll() {
  Output output;
  try {
    if (!answer_) output = responder_->poll();
  } catch (const ApiError& error) {
    refuse(error);
  }
  if (answer_) output = std::move(*answer_);
  if (output.head) add_headers(*output.head);
  if (output.last) {
    if (!error_ && responder_) error_ = responder_->job().error();
    const int sent = output.head ? output.head->status : 200;
    record(error_ ? error_->status : sent, error_ ? &*error_ : nullptr);
  }
  return output;
}

void Exchange::add_headers(Head& head) const {
  head.headers.emplace_back("X-Request-Id", id_);
  if (is_from_anthropic_client(request_)) head.headers.emplace_back("Request-Id", id_);
  head.headers.emplace_back("Cache-Control", "no-store");
  head.headers.emplace_back("X-Content-Type-Options", "nosniff");
  add_cors_headers(request_, services_.settings, head.headers);
}

void Exchange::record(int status, const ApiError* error) {
  is_recorded_ = true;
  services_.metrics.count_request(route_ != nullptr ? route_->pattern : "other", status);

  std::vector<LogField> fields{{"id", id_},
                               {"peer", request_.peer},
                               {"method", request_.method.substr(0, max_quoted)},
                               {"path", request_.path.substr(0, max_quoted)},
                               {"status", static_cast<uint64_t>(status)},
                               {"seconds", Seconds(Clock::now() - arrival_).count()}};
  if (client_ && services_.settings.api_keys.size() > 1) {
    fields.push_back({"key", uint64_t{*client_ + 1}});
  }
  if (responder_) add_job_fields(responder_->job(), fields);
  if (error != nullptr) fields.push_back({"error", error->code});
  const bool is_our_fault = error != nullptr && status >= 500;
  if (error != nullptr && (is_our_fault || !error->cause.empty())) {
    fields.push_back({"message", error->for_log()});
  }
  if (services_.settings.log_prompts && body_ && !body_->text().empty()) {
    fields.push_back({"body", body_->text()});
  }

  const bool is_routine = route_ != nullptr && route_->is_polled && error == nullptr;
  const LogLevel usual = is_routine ? LogLevel::debug : LogLevel::info;
  services_.log.write(is_our_fault ? LogLevel::error : usual, "request", fields);
}

}  // namespace tenon::server
