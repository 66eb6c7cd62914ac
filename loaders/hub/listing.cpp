#include "loaders/hub/listing.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/json_file.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

using nlohmann::json;

constexpr int saved_format = 1;

template <class Reader>
auto read_json(std::string_view text, std::string_view what, Reader reader) {
  try {
    return reader(parse_json(text, what));
  } catch (const json::exception& error) {
    fail(ErrorKind::invalid_file, "cannot understand {}: {}", what, printable(error.what()));
  }
}

bool stays_inside(const std::string& path) {
  const std::string wrapped = "/" + path + "/";
  const auto has = [&](const char* part) { return wrapped.find(part) != wrapped.npos; };
  const auto is_control = [](unsigned char c) { return c < ' '; };
  return !has("//") && !has("/./") && !has("/../") && std::ranges::none_of(path, is_control);
}

uint64_t listed_size(const json& entry) {
  const json& size = entry.at("size");
  if (!size.is_number_unsigned() || size.get<uint64_t>() > uint64_t{1} << 56) {
    fail(ErrorKind::invalid_file, "the hub lists a file of impossible size");
  }
  return size.get<uint64_t>();
}

std::string optional_text(const json& entry, const char* key) {
  const auto found = entry.find(key);
  return found == entry.end() || found->is_null() ? "" : found->get<std::string>();
}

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
  std::string commit = read_json(reply, "the hub's description of the repository",
                                 [](const json& info) { return optional_text(info, "sha"); });
  if (!is_hash(commit, 40)) fail(ErrorKind::invalid_file, "the hub names no valid commit");
  return commit;
}

bool parse_tree_page(std::string_view reply, Listing& listing) {
  return read_json(reply, "the hub's list of files", [&](const json& page) {
    for (const json& entry : page.get_ref<const json::array_t&>()) {
      if (optional_text(entry, "type") != "file") continue;
      const auto lfs = entry.find("lfs");
      RemoteFile file{listed_size(entry), optional_text(entry, "oid"),
                      lfs == entry.end() ? "" : optional_text(*lfs, "oid"),
                      optional_text(entry, "xetHash")};
      if (file.blob().starts_with('*')) return false;
      add(listing, optional_text(entry, "path"), std::move(file));
    }
    return true;
  });
}

std::optional<Listing> parse_saved_listing(std::string_view text) {
  try {
    return read_json(text, "a saved listing", [](const json& saved) -> std::optional<Listing> {
      if (saved.at("format_version") != saved_format) return std::nullopt;
      Listing listing;
      for (const auto& [path, entry] : saved.at("files").get_ref<const json::object_t&>()) {
        add(listing, path,
            {listed_size(entry), optional_text(entry, "blob_id"),
             optional_text(entry, "lfs_sha256"), optional_text(entry, "xet_hash")});
      }
      return listing;
    });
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
  return read_json(index, "model.safetensors.index.json", [](const json& document) {
    std::set<std::string> names;
    for (const auto& entry : document.at("weight_map").get_ref<const json::object_t&>()) {
      names.insert(entry.second.get<std::string>());
    }
    return names;
  });
}

}  // namespace tenon::hub
