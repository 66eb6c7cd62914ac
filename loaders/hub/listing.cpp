#include "loaders/hub/listing.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/json_file.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

using nlohmann::json;

constexpr int saved_format = 1;

JsonDocument parse(std::string_view text, const char* what) {
  return {parse_json(text, what), what};
}

bool stays_inside(const std::string& path) {
  const std::string wrapped = "/" + path + "/";
  const auto has = [&](const char* part) { return wrapped.find(part) != wrapped.npos; };
  const auto is_control = [](unsigned char c) { return c < ' '; };
  return !has("//") && !has("/./") && !has("/../") && std::ranges::none_of(path, is_control);
}

uint64_t listed_size(JsonField entry) { return entry["size"].integer(0, int64_t{1} << 56); }

std::string optional_text(JsonField text) { return text.find<std::string>().value_or(""); }

void add(Listing& listing, const std::string& path, RemoteFile file) {
  if (!stays_inside(path)) {
    fail(ErrorKind::invalid_file, "the hub lists the unsafe file name '{}'", printable(path));
  }
  if (!is_hash(file.git_id, 40) || !(file.sha256.empty() || is_hash(file.sha256, 64))) {
    fail(ErrorKind::invalid_file, "the hub lists no valid hash for {}", path);
  }
  listing[path] = std::move(file);
}

}  // namespace

std::string parse_commit(std::string_view reply) {
  std::string commit =
      optional_text(parse(reply, "the hub's description of the repository")["sha"]);
  if (!is_hash(commit, 40)) fail(ErrorKind::invalid_file, "the hub names no valid commit");
  return commit;
}

bool parse_tree_page(std::string_view reply, Listing& listing) {
  const JsonDocument page = parse(reply, "the hub's list of files");
  if (!page.root()) page.root().reject("a list");
  for (size_t index = 0; index < page.root().size(); ++index) {
    const JsonField entry = page.root()[index];
    if (optional_text(entry["type"]) != "file") continue;
    RemoteFile file{listed_size(entry), optional_text(entry["oid"]),
                    optional_text(entry["lfs"]["oid"]), optional_text(entry["xetHash"])};
    if (file.blob().starts_with('*')) return false;
    add(listing, optional_text(entry["path"]), std::move(file));
  }
  return true;
}

std::optional<Listing> parse_saved_listing(std::string_view text) {
  try {
    const JsonDocument saved = parse(text, "a saved listing");
    if (saved["format_version"].get<int>() != saved_format || !saved["files"]) return std::nullopt;
    Listing listing;
    saved["files"].for_each_member([&](std::string_view path, JsonField entry) {
      add(listing, std::string(path),
          {listed_size(entry), optional_text(entry["blob_id"]), optional_text(entry["lfs_sha256"]),
           optional_text(entry["xet_hash"])});
    });
    return listing;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string format_saved_listing(const Listing& listing) {
  json saved;
  saved["format_version"] = saved_format;
  for (const auto& [path, file] : listing) {
    json& entry = saved["files"][path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_id;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return saved.dump(1);
}

std::set<std::string> parse_shard_names(std::string_view index) {
  const JsonDocument document = parse(index, "model.safetensors.index.json");
  if (!document["weight_map"]) document["weight_map"].reject("an object");
  std::set<std::string> names;
  document["weight_map"].for_each_member(
      [&](std::string_view /*tensor*/, JsonField shard) { names.emplace(shard.string()); });
  return names;
}

}  // namespace tenon::hub
