// A chat server on the loopback interface: tenon-embed-asio MODEL [PORT]
//
// A client sends one line, and reads the reply as it is made. Replies share the model's batch, and
// one whose client closes its side is cancelled. Tenon's callbacks only post to the io_context, so
// all of a session's state belongs to the main thread.

#include <charconv>
#include <csignal>
#include <iostream>
#include <memory>
#include <string>
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/write.hpp>

#include <tenon/tenon.hpp>

namespace {

namespace asio = boost::asio;
namespace api = tenon::api;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t max_message_bytes = 65536;

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(asio::io_context& io, tcp::socket socket, const api::Model& model)
      : io_(io), work_(io.get_executor()), socket_(std::move(socket)), model_(model) {}

  void start() {
    asio::async_read_until(socket_, asio::dynamic_buffer(input_, max_message_bytes), '\n',
                           [self = shared_from_this()](error_code error, size_t length) {
                             if (!error) self->answer(self->input_.substr(0, length - 1));
                           });
  }

 private:
  void answer(const std::string& message) {
    try {
      request_ = model_.generate(model_.tokenizer().chat({{"user", message}}), {}, callbacks());
      watch_client();
    } catch (const api::Error& error) {
      finish(std::string("error: ") + error.what());
    }
  }

  api::Callbacks callbacks() {
    const auto self = shared_from_this();
    api::Callbacks callbacks;
    callbacks.on_token = [self](api::Token, std::string_view text) {
      asio::post(self->io_, [self, copy = std::string(text)] { self->send(copy); });
      return true;
    };
    callbacks.on_finish = [self](const api::Result& result, const api::Error* error) {
      const std::string ending = error != nullptr ? std::string("\nerror: ") + error->what() : "";
      asio::post(self->io_, [self, result, ending] {
        std::clog << (result.reason == TENON_FINISH_CANCELLED ? "cancelled" : "finished")
                  << " after " << result.generated_tokens << " tokens\n";
        self->finish(ending);
      });
    };
    return callbacks;
  }

  /// A read is what notices a client that leaves while there is nothing to write.
  void watch_client() {
    socket_.async_read_some(asio::buffer(input_),
                            [self = shared_from_this()](error_code error, size_t) {
                              error ? self->request_.cancel() : self->watch_client();
                            });
  }

  void finish(const std::string& ending) {
    request_ = {};
    finished_ = true;
    send(ending + '\n');
  }

  void send(std::string_view text) {
    queued_ += text;
    if (!writing_.empty()) return;
    if (queued_.empty()) {
      if (finished_) socket_.close();
      return;
    }
    std::swap(queued_, writing_);
    asio::async_write(socket_, asio::buffer(writing_),
                      [self = shared_from_this()](error_code error, size_t) {
                        if (error) self->request_.cancel();
                        self->writing_.clear();
                        self->send("");
                      });
  }

  asio::io_context& io_;
  asio::executor_work_guard<asio::io_context::executor_type> work_;  ///< Callbacks post later.
  tcp::socket socket_;
  const api::Model& model_;
  api::Request request_;
  std::string input_;
  std::string queued_;
  std::string writing_;
  bool finished_ = false;
};

void accept_clients(asio::io_context& io, tcp::acceptor& acceptor, const api::Model& model) {
  acceptor.async_accept([&](error_code error, tcp::socket socket) {
    if (!error) std::make_shared<Session>(io, std::move(socket), model)->start();
    if (acceptor.is_open()) accept_clients(io, acceptor, model);
  });
}

void serve(const std::string& name, uint16_t port) {
  api::RuntimeOptions options;
  options.use_environment = true;
  options.on_log = [](tenon_log_level, std::string_view message) {
    std::clog << std::string(message) + '\n';
  };
  const api::Runtime runtime(options);
  const api::Model model = runtime.load_model(name);

  asio::io_context io;
  tcp::acceptor acceptor(io, {asio::ip::address_v4::loopback(), port});
  accept_clients(io, acceptor, model);

  // The first signal lets the replies that are under way finish. A second ends the process.
  asio::signal_set signals(io, SIGINT, SIGTERM);
  signals.async_wait([&](error_code, int) {
    acceptor.close();
    signals.clear();
  });

  std::cout << "listening on " << acceptor.local_endpoint() << '\n' << std::flush;
  io.run();
}

bool parse_port(std::string_view text, uint16_t& port) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

int main(int argc, char** argv) {
  uint16_t port = 0;
  if (argc < 2 || argc > 3 || (argc == 3 && !parse_port(argv[2], port))) {
    std::cerr << "usage: " << argv[0] << " MODEL [PORT]\n";
    return 2;
  }
  try {
    serve(argv[1], port);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
