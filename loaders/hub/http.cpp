#include "loaders/hub/http.hpp"

#include <array>
#include <exception>
#include <optional>

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <curl/curl.h>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

template <class Value>
void set(CURL* curl, CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK) {
    fail(ErrorKind::io, "cannot set up libcurl: {}", curl_easy_strerror(code));
  }
}

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

/// A header of the last reply, after any redirects.
std::string header(CURL* curl, const char* name) {
  curl_header* found = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

/// From a Link header, in which each entry is `<URL>; rel="..."`.
std::string next_link(std::string_view links) {
  const size_t relation = links.find(R"(rel="next")");
  const size_t close = links.rfind('>', relation);
  const size_t open = links.rfind('<', close);
  if (relation == links.npos || close == links.npos || open == links.npos) {
    return {};
  }
  return std::string(links.substr(open + 1, close - open - 1));
}

/// A parameter of one policy in a RateLimit header, such as `"api";r=0;t=25`.
std::optional<int> limit_parameter(std::string_view policy, std::string_view name) {
  for (size_t at = 0; (at = policy.find(';', at)) != policy.npos;) {
    ++at;
    const std::string_view rest = policy.substr(at, policy.find(';', at) - at);
    const size_t sign = rest.find('=');
    if (sign == rest.npos || trim(rest.substr(0, sign)) != name) continue;
    if (const auto value = parse_number<int>(trim(rest.substr(sign + 1)))) return value;
  }
  return std::nullopt;
}

/// Until every quota with no requests remaining is reset. A second is added, as the time is
/// rounded.
std::chrono::seconds rate_limit_reset(std::string_view policies) {
  int64_t seconds = 0;
  while (!policies.empty()) {
    const std::string_view policy = policies.substr(0, policies.find(','));
    policies.remove_prefix(std::min(policy.size() + 1, policies.size()));
    if (const auto reset = limit_parameter(policy, "t"); reset && limit_parameter(policy, "r") == 0)
      seconds = std::max(seconds, int64_t{*reset} + 1);
  }
  return std::chrono::seconds(seconds);
}

bool is_transient(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return true;
    default: return false;
  }
}

/// One request as libcurl's callbacks see it. Exceptions must not unwind through C, so they wait
/// in `error`.
struct Transfer {
  CURL* curl;
  const Request& request;
  uint64_t received = 0;
  std::string refusal;
  std::exception_ptr error;

  static size_t on_data(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.guarded([&] { transfer.receive({data, size}); }) ? size : CURL_WRITEFUNC_ERROR;
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.guarded(transfer.request.on_tick) ? 0 : 1;
  }

  template <class Action>
  bool guarded(const Action& action) noexcept {
    try {
      if (!error) action();
    } catch (...) {
      error = std::current_exception();
    }
    return !error;
  }

  void receive(std::string_view bytes) {
    const long status = status_of(curl);
    if (status == 200 || status == 206) {
      request.on_data((status == 206 ? request.offset : 0) + received, bytes);
    } else if (refusal.empty()) {
      refusal = bytes;
    }
    received += bytes.size();
  }
};

Response read_response(CURL* curl, const std::string& refusal) {
  Response response{.status = status_of(curl)};
  response.reason = printable(header(curl, "X-Error-Message"));
  if (response.reason.empty() && !trim(refusal).starts_with('<')) {
    response.reason = printable(refusal);
  }
  response.error_code = header(curl, "X-Error-Code");
  response.transient = response.status == 408 || response.status == 429 || response.status >= 500;
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  response.retry_after = std::chrono::seconds(seconds);
  if (response.status == 429) {
    response.retry_after =
        std::max(response.retry_after, rate_limit_reset(header(curl, "RateLimit")));
  }
  response.next_page = next_link(header(curl, "Link"));
  return response;
}

}  // namespace

Http::Http(const HubSettings& settings)
    : root_(settings.endpoint.substr(0, settings.endpoint.find_last_not_of('/') + 1) + "/"),
      token_(settings.token),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  const bool secure = root_.starts_with("https://");
  if (!secure && !root_.starts_with("http://")) {
    fail(ErrorKind::invalid_argument, "HF_ENDPOINT must begin with https:// or http://, not '{}'",
         settings.endpoint);
  }
  if (!settings.token_error.empty()) fail(ErrorKind::invalid_file, "{}", settings.token_error);
  if (std::ranges::any_of(token_, [](char c) { return c <= ' ' || c > '~'; })) {
    fail(ErrorKind::invalid_argument,
         "the token in HF_TOKEN or the token file has a space or a character that no token has");
  }
  CURL* curl = curl_.get();
  if (curl == nullptr) fail(ErrorKind::io, "cannot start libcurl");

  // libcurl counts milliseconds in an int.
  const auto timeout = std::clamp<long>(settings.stall_timeout.count(), 1, 24L * 60 * 60);
  set(curl, CURLOPT_CONNECTTIMEOUT, timeout);
  set(curl, CURLOPT_LOW_SPEED_TIME, timeout);
  set(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
  set(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set(curl, CURLOPT_MAXREDIRS, 10L);
  set(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  set(curl, CURLOPT_USERAGENT, "tenon");
  set(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  set(curl, CURLOPT_NOSIGNAL, 1L);
  set(curl, CURLOPT_NOPROGRESS, 0L);
  set(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_data);
  set(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  if (!settings.ca_bundle.empty()) set(curl, CURLOPT_CAINFO, settings.ca_bundle.c_str());
}

Response Http::get(const Request& request) {
  CURL* curl = curl_.get();
  Transfer transfer{curl, request};
  std::array<char, CURL_ERROR_SIZE> message{};
  const std::string range = fmt::format("{}-", request.offset);
  // libcurl itself withholds the token once a redirect changes the scheme, host or port.
  const bool authorize = !token_.empty() && request.url.starts_with(root_);
  set(curl, CURLOPT_URL, request.url.c_str());
  set(curl, CURLOPT_XOAUTH2_BEARER, authorize ? token_.c_str() : nullptr);
  set(curl, CURLOPT_RANGE, request.offset > 0 ? range.c_str() : nullptr);
  set(curl, CURLOPT_WRITEDATA, &transfer);
  set(curl, CURLOPT_XFERINFODATA, &transfer);
  set(curl, CURLOPT_ERRORBUFFER, message.data());
  const CURLcode code = curl_easy_perform(curl);
  set(curl, CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));

  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code == CURLE_OK) return read_response(curl, transfer.refusal);
  return {.reason = printable(message[0] != '\0' ? message.data() : curl_easy_strerror(code)),
          .transient = is_transient(code)};
}

std::string escape_path(std::string_view path) {
  return boost::urls::encode(path, boost::urls::unreserved_chars + '/');
}

}  // namespace tenon::hub
