// The only file that includes Beast, which is slow to compile.

#include "host/server/http/listener.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <list>
#include <utility>
#include <vector>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>
#include <fmt/chrono.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "host/server/http/exchange.hpp"
#include "host/server/jobs/services.hpp"

// Asio also returns the error that it stores in its last argument.
// NOLINTBEGIN(bugprone-unused-return-value)
namespace tenon::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = http::request_parser<http::buffer_body>;
using HttpResponse = http::response<http::buffer_body>;
using Serializer = http::response_serializer<http::buffer_body>;

constexpr uint32_t max_header_bytes = 32 << 10;
constexpr Seconds linger_time{5};
constexpr size_t max_refusals = 64;  ///< Connections past the limit that are being told so.

auto into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

/// The decoded path of a request's target. One with a malformed escape stays as it is.
std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  // A proxy may name the host too.
  if (const auto url = boost::urls::parse_uri(target); url && url->has_authority()) {
    return url->encoded_path().empty() ? "/" : url->path();
  }
  const auto path = boost::urls::make_pct_string_view(target);
  return path ? path->decode() : std::string(target);
}

/// What a request allows of its response.
struct Framing {
  bool can_chunk = true;  ///< False for HTTP/1.0, where only closing can end a stream.
  bool has_body = true;   ///< False for HEAD.
  bool keep_alive = false;
};

/// Fills in the header from a response's first output.
void set_header(HttpResponse& response, const Output& first, const Framing& framing) {
  const Head& head = *first.head;
  response.result(head.status);
  response.set(http::field::date,
               fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(std::time(nullptr))));
  response.set(http::field::connection, framing.keep_alive ? "keep-alive" : "close");
  if (!head.content_type.empty()) {
    response.set(http::field::content_type, head.content_type);
    if (first.last) response.content_length(first.body.size());
    if (!first.last && framing.can_chunk) response.chunked(true);
  }
  for (const auto& [name, value] : head.headers) response.insert(name, value);
}

class Connection {
 public:
  Connection(Services& services, tcp::socket socket)
      : services_(services),
        settings_(services.settings),
        socket_(std::move(socket)),
        deadline_(services.loop),
        wakeup_(socket_.get_executor()) {
    socket_.set_option(tcp::no_delay(true), error_);
    socket_.non_blocking(true, error_);
    peer_ = socket_.remote_endpoint(error_).address().to_string();
    buffer_.reserve(max_header_bytes / 2);  // Beast reads no more at once than there is room for.
  }

  awaitable<void> serve() {
    for (Seconds patience = settings_.header_timeout;; patience = settings_.io_timeout) {
      if (buffer_.size() == 0) co_await wait_while_idle(patience);
      if (!socket_.is_open()) co_return;
      const bool stays_open = co_await serve_request();
      if (!stays_open) break;
    }
    co_await linger();
  }

  awaitable<void> refuse() {
    Exchange exchange(services_, {.peer = peer_}, {});
    exchange.refuse({429, "too_many_connections",
                     fmt::format("the server has its limit of {} connections; try again shortly",
                                 settings_.max_connections)});
    Framing framing;
    co_await send(exchange, framing);
    co_await linger();
  }

  void drain() {
    is_last_ = true;
    if (is_idle_ && socket_.available(error_) == 0) close();
  }

  /// Whatever it is waiting for then fails.
  void close() {
    socket_.close(error_);
    wakeup_.cancel();
  }

 private:
  awaitable<void> wait_while_idle(Seconds patience) {
    is_idle_ = true;
    if (is_last_) drain();
    deadline_.set(patience, [this] { close(); });
    co_await socket_.async_wait(tcp::socket::wait_read, into(error_));
    is_idle_ = false;
  }

  /// True if another request may follow.
  awaitable<bool> serve_request() {
    Parser parser;
    parser.header_limit(max_header_bytes);
    parser.body_limit(settings_.max_body_size);
    limit_reading(settings_.header_timeout);
    co_await http::async_read_header(socket_, buffer_, parser, into(error_));
    std::optional<ApiError> problem = diagnose(parser);
    if (error_ && !problem) co_return false;

    Exchange exchange(services_, describe(parser), [this] { wakeup_.cancel(); });
    if (!problem && exchange.admit()) {
      if (!parser.is_done()) co_await read_body(parser, exchange);
      problem = diagnose(parser);
      if (error_ && !problem) co_return false;
      if (!problem) exchange.start();
    }
    if (problem) exchange.refuse(*problem);
    deadline_.clear();

    Framing framing{.can_chunk = parser.get().version() >= 11,
                    .has_body = parser.get().method() != http::verb::head,
                    .keep_alive = !problem && parser.is_done() && parser.keep_alive()};
    co_await send(exchange, framing);
    co_return framing.keep_alive && !has_lost_input_;
  }

  awaitable<void> read_body(Parser& parser, Exchange& exchange) {
    if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      const HttpResponse invitation(http::status::continue_, 11);
      Serializer serializer(invitation);
      co_await write(serializer, /*header_only=*/true);
    }
    limit_reading(settings_.io_timeout);
    std::vector<char> piece(16 << 10);
    for (bool is_wanted = true; is_wanted && !error_ && !parser.is_done();) {
      parser.get().body() = {.data = piece.data(), .size = piece.size()};
      co_await http::async_read(socket_, buffer_, parser, into(error_));
      if (error_ == http::error::need_buffer) error_ = {};
      is_wanted = exchange.receive({piece.data(), piece.size() - parser.get().body().size});
    }
  }

  /// When the time is up, reads meet the end of the stream, but a refusal can still be sent.
  void limit_reading(Seconds limit) {
    deadline_.set(limit, [this] {
      is_late_ = true;
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_receive, ignored);
    });
  }

  /// What to tell the client about the last read. Nothing if it went well, or the client has left.
  std::optional<ApiError> diagnose(const Parser& parser) const {
    if (is_late_) return ApiError(408, "read_timeout", "the request took too long to arrive");
    if (error_ == http::error::body_limit) {
      return ApiError(413, "body_too_large",
                      fmt::format("the body is over {} bytes", settings_.max_body_size));
    }
    if (error_ == http::error::header_limit || error_ == http::error::buffer_overflow) {
      return ApiError(431, "header_too_large",
                      fmt::format("the header is over {} bytes", max_header_bytes));
    }
    if (error_ == http::error::end_of_stream || error_ == http::error::partial_message) return {};
    if (error_.category() == make_error_code(http::error::bad_method).category()) {
      return ApiError(400, "invalid_http", "this is not valid HTTP: " + error_.message());
    }
    // Beast would take the body of such a request for the next request.
    if (!error_ && parser.get().count(http::field::transfer_encoding) > 0 && !parser.chunked()) {
      return ApiError(400, "invalid_http", "the only transfer encoding is chunked");
    }
    return {};
  }

  Request describe(const Parser& parser) const {
    const auto& header = parser.get();
    Request request{.peer = peer_,
                    .method = std::string(header.method_string()),
                    .path = path_of(header.target())};
    for (const auto& field : header) {
      request.headers.emplace(lower_case(std::string(field.name_string())),
                              std::string(field.value()));
    }
    return request;
  }

  awaitable<void> send(Exchange& exchange, Framing& framing) {
    HttpResponse response;
    Serializer serializer(response);
    for (bool is_first = true; socket_.is_open(); is_first = false) {
      Output output = exchange.poll();
      if (is_first && !output.last) watch_for_disconnect();
      if (output.empty()) {
        wakeup_.expires_at(Clock::time_point::max());
        co_await wakeup_.async_wait(into(error_));
        continue;
      }
      if (output.head) {
        framing.keep_alive = framing.keep_alive && !is_last_ && (output.last || framing.can_chunk);
        set_header(response, output, framing);
      }
      // The body is lent, so that a large one is not copied on the event loop.
      response.body() = {.data = output.body.empty() ? nullptr : output.body.data(),
                         .size = output.body.size(),
                         .more = !output.last};
      const bool header_only = !framing.has_body || (output.body.empty() && !output.last);
      co_await write(serializer, header_only);
      if (output.last) break;
    }
    watch_.renew();
    socket_.cancel(error_);
  }

  /// Only reading shows that a client has left while nothing is being sent to it.
  void watch_for_disconnect() {
    socket_.async_wait(tcp::socket::wait_read, watch_.guard([this](const error_code& /*error*/) {
      std::array<char, 4096> bytes;
      error_code error;
      const size_t count = socket_.read_some(asio::buffer(bytes), error);
      if (error && error != asio::error::would_block) return close();
      // It is the start of the client's next request.
      has_lost_input_ = has_lost_input_ || buffer_.size() + count > max_header_bytes;
      if (!has_lost_input_) {
        buffer_.commit(asio::buffer_copy(buffer_.prepare(count), asio::buffer(bytes, count)));
      }
      watch_for_disconnect();
    }));
  }

  /// Writes as much of a response as there is so far. Closes the socket if that fails or stalls.
  awaitable<void> write(Serializer& serializer, bool header_only) {
    serializer.split(header_only);
    while (socket_.is_open() &&
           !(header_only ? serializer.is_header_done() : serializer.is_done())) {
      deadline_.set(settings_.io_timeout, [this] { close(); });
      co_await http::async_write_some(socket_, serializer, into(error_));
      if (error_ == http::error::need_buffer) break;
      if (error_) close();
    }
    deadline_.clear();
  }

  /// Closing with input unread would reset the connection, and could cost the client its response.
  awaitable<void> linger() {
    socket_.shutdown(tcp::socket::shutdown_send, error_);
    deadline_.set(linger_time, [this] { close(); });
    buffer_.clear();
    while (!error_) {
      co_await socket_.async_read_some(buffer_.prepare(buffer_.capacity()), into(error_));
    }
  }

  Services& services_;
  const ServerSettings& settings_;
  tcp::socket socket_;
  std::string peer_;
  boost::beast::flat_buffer buffer_{2 * max_header_bytes};
  error_code error_;  ///< Of the latest operation.
  Timer deadline_;
  asio::steady_timer wakeup_;  ///< Never expires: cancelling it is the signal.
  Lifetime watch_;
  bool is_idle_ = false;
  bool is_late_ = false;
  bool is_last_ = false;
  bool has_lost_input_ = false;
};

tcp::acceptor listen(asio::io_context& context, const ServerSettings& settings) {
  try {
    const tcp::resolver::results_type found = tcp::resolver(context).resolve(
        settings.host, std::to_string(settings.port), tcp::resolver::numeric_service);
    // Of the two addresses of "localhost", more clients can reach the IPv4 one.
    tcp::endpoint chosen = *found.begin();
    for (const auto& entry : found) {
      if (chosen.address().is_v6() && entry.endpoint().address().is_v4()) chosen = entry;
    }
    return {context, chosen};
  } catch (const boost::system::system_error& error) {
    fail(ErrorKind::io, "cannot listen on {} port {}: {}", settings.host, settings.port,
         error.code().message());
  }
}

}  // namespace

class HttpListener::State {
 public:
  explicit State(Services& services)
      : services_(services),
        acceptor_(listen(services.loop.context(), services.settings)),
        endpoint_(acceptor_.local_endpoint()),
        pause_(services.loop) {
    services.is_loopback = endpoint_.address().is_loopback();
    accept();
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void drain(Callback on_empty) {
    on_empty_ = std::move(on_empty);
    pause_.clear();
    acceptor_.close();
    for (Connection& connection : connections_) connection.drain();
    if (connections_.empty()) on_empty_();
  }

  void drop_connections() {
    for (Connection& connection : connections_) connection.close();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](const error_code& error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) {
        // Out of descriptors, most likely. Trying again at once would spin.
        services_.log.write(LogLevel::warning, "accept_failed", {{"message", error.message()}});
        return pause_.set(Seconds(0.25), [this] { accept(); });
      }
      accept();
      start(std::move(socket));
    });
  }

  void start(tcp::socket socket) {
    const bool fits = services_.connections < services_.settings.max_connections;
    if (!fits && connections_.size() - services_.connections >= max_refusals) return;
    const auto place = connections_.emplace(connections_.end(), services_, std::move(socket));
    services_.connections += fits ? 1 : 0;
    asio::co_spawn(acceptor_.get_executor(), fits ? place->serve() : place->refuse(),
                   [=, this](const std::exception_ptr& failure) {
                     services_.connections -= fits ? 1 : 0;
                     connections_.erase(place);
                     if (connections_.empty() && on_empty_) on_empty_();
                     if (failure) std::rethrow_exception(failure);
                   });
  }

  Services& services_;
  tcp::acceptor acceptor_;
  tcp::endpoint endpoint_;
  Timer pause_;
  std::list<Connection> connections_;
  Callback on_empty_;
};

HttpListener::HttpListener(Services& services) : state_(std::make_unique<State>(services)) {}
HttpListener::~HttpListener() = default;

std::string HttpListener::url() const {
  const asio::ip::address address = state_->endpoint().address();
  const std::string host = address.to_string();
  return fmt::format("http://{}:{}", address.is_v6() ? '[' + host + ']' : host,
                     state_->endpoint().port());
}

void HttpListener::drain(Callback on_empty) { state_->drain(std::move(on_empty)); }
void HttpListener::drop_connections() { state_->drop_connections(); }

}  // namespace tenon::server
// NOLINTEND(bugprone-unused-return-value)
