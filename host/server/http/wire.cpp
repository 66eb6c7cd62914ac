#include "host/server/http/wire.hpp"

#include <charconv>
#include <ctime>

#include <fmt/chrono.h>

namespace tenon::server {

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  // A proxy may name the host too.
  if (const size_t mark = target.find("://"); !target.starts_with('/') && mark != target.npos) {
    const size_t start = target.find('/', mark + 3);
    target = start == target.npos ? "/" : target.substr(start);
  }
  std::string path;
  while (!target.empty()) {
    unsigned char byte = 0;
    const char* start = target.data();
    const bool is_escape = target.size() >= 3 && *start == '%' &&
                           std::from_chars(start + 1, start + 3, byte, 16).ptr == start + 3;
    path += is_escape ? static_cast<char>(byte) : *start;
    target.remove_prefix(is_escape ? 3 : 1);
  }
  return path;
}

Frame Framing::frame(const Output& output, std::string_view reason) {
  std::string bytes;
  if (const std::optional<Head>& head = output.head) {
    is_chunked = !output.last && can_chunk;
    keep_alive = keep_alive && (output.last || can_chunk);
    bytes = fmt::format(
        "HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %H:%M:%S} GMT\r\nConnection: {}\r\n", head->status,
        reason, fmt::gmtime(std::time(nullptr)), keep_alive ? "keep-alive" : "close");
    if (!head->content_type.empty()) {
      bytes += fmt::format("Content-Type: {}\r\n", head->content_type);
      if (output.last) bytes += fmt::format("Content-Length: {}\r\n", output.body.size());
      if (is_chunked) bytes += "Transfer-Encoding: chunked\r\n";
    }
    for (const auto& [name, value] : head->headers) bytes += fmt::format("{}: {}\r\n", name, value);
    bytes += "\r\n";
  }
  if (!has_body) return {bytes};
  Frame frame{bytes, output.body};
  if (is_chunked && !output.body.empty()) {
    frame.before += fmt::format("{:x}\r\n", output.body.size());
    frame.after = "\r\n";
  }
  if (is_chunked && output.last) frame.after += "0\r\n\r\n";
  return frame;
}

}  // namespace tenon::server
