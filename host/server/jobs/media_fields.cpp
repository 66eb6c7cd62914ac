#include "host/server/jobs/media_fields.hpp"

#include <optional>
#include <string>

#include "core/support/base64.hpp"
#include "core/support/text.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/jobs/fields.hpp"

namespace tenon::server {
namespace {

[[noreturn]] void refuse_reference(const Field& field) {
  refuse_value(field,
               "the server fetches no URL and opens no file: send the bytes, in base64 or "
               "as a data URL");
}

/// The model's own processor decides how large an image is.
void read_detail(Members& members) {
  const Field detail = members.take("detail");
  if (detail && !detail.equals(R"("auto")")) detail.report_as_ignored();
}

/// OpenAI's: a URL, or an object that has one.
std::shared_ptr<MediaFile> read_url(const Field& field, uint64_t kind) {
  if (!field.is_object()) return read_media(field, kind);
  Members members(field);
  std::shared_ptr<MediaFile> file = read_media(members.take("url"), kind);
  read_detail(members);
  members.finish();
  return file;
}

/// Anthropic's. The bytes tell the format, which clients often state wrongly.
std::shared_ptr<MediaFile> read_source(const Field& field, uint64_t kind) {
  Members source(field);
  const Field type = source.take("type");
  if (type.string() != "base64" && type.string() != "url") refuse_reference(type);
  std::shared_ptr<MediaFile> file =
      read_media(source.take(type.string() == "url" ? "url" : "data"), kind);
  source.ignore({"media_type"});
  source.finish();
  return file;
}

}  // namespace

std::shared_ptr<MediaFile> read_media(const Field& field, uint64_t kind) {
  std::string text = field.string();
  if (lower_case(text.substr(0, 5)) == "data:") {
    const size_t comma = text.find(',');
    if (comma == std::string::npos || !lower_case(text.substr(0, comma)).ends_with(";base64")) {
      refuse_value(field, "a data URL must be in base64");
    }
    text.erase(0, comma + 1);
  } else if (text.find_first_of(":.") != std::string::npos) {
    refuse_reference(field);
  }
  std::optional<std::string> bytes = from_base64(std::move(text));
  if (!bytes) reject(field.path(), "{} is not valid base64", field.path());
  return std::make_shared<MediaFile>(kind, field.path(), std::move(*bytes));
}

bool read_media_part(const Field& field, ChatMessage& message) {
  Members part(field);
  const std::string type = part.take("type").string();
  const bool is_video = type == "video" || type == "video_url" || type == "input_video";
  if (!is_video && type != "image" && type != "image_url" && type != "input_image") return false;
  const uint64_t kind = is_video ? TENON_MEDIA_VIDEO : TENON_MEDIA_IMAGE;
  if (const Field stored = part.take_refused("file_id")) refuse_reference(stored);
  message.attach(type == "image" || type == "video"
                     ? read_source(part.take("source"), kind)
                     : read_url(part.take(is_video ? "video_url" : "image_url"), kind));
  read_detail(part);
  part.ignore({"cache_control", "prompt_cache_breakpoint"});
  part.finish();
  return true;
}

void read_content(const Field& content, ChatMessage& message) {
  if (content.is_string()) {
    message.content += content.string();
    return;
  }
  if (!content.is_array()) content.reject("a string, or an array of parts");
  for (size_t i = 0; i < content.size(); ++i) {
    const Field part = content.item(i);
    if (!read_media_part(part, message)) message.content += read_text_part(part);
  }
}

}  // namespace tenon::server
