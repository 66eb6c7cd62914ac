#include "host/server/http/page.hpp"

#include <array>

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

namespace tenon::server {
namespace {

constexpr unsigned char page_bytes[] = {
#include "page.inc"
};

/// The hash of the page's one element of this name, as a policy spells it.
std::string hash_source(std::string_view html, std::string_view element) {
  const std::string open = fmt::format("<{}>", element);
  const size_t start = html.find(open) + open.size();
  const size_t end = html.find(fmt::format("</{}>", element), start);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(page_bytes + start, end - start, digest.data());
  std::array<unsigned char, 2 * digest.size()> base64{};
  EVP_EncodeBlock(base64.data(), digest.data(), digest.size());
  return fmt::format("'sha256-{}'", reinterpret_cast<const char*>(base64.data()));
}

}  // namespace

Output page() {
  std::string html(reinterpret_cast<const char*>(page_bytes), sizeof page_bytes);
  static const std::string policy = fmt::format(
      "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'",
      hash_source(html, "script"), hash_source(html, "style"));
  return whole(
      {.content_type = "text/html; charset=utf-8",
       .headers = {{"Content-Security-Policy", policy}, {"Referrer-Policy", "no-referrer"}}},
      std::move(html));
}

}  // namespace tenon::server
