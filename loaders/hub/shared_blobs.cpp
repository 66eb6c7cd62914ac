#include "loaders/hub/shared_blobs.hpp"

#include "loaders/hub/cache_file.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {

namespace fs = std::filesystem;

std::optional<fs::path> shared_blob_of(const fs::path& blob) {
  std::error_code no_link;
  const fs::path target = fs::read_symlink(blob, no_link);
  const std::string hash = target.filename().string();
  if (no_link || !is_hash(hash, 64)) return std::nullopt;
  const fs::path store = blob.parent_path().parent_path().parent_path() / "blobs";
  fs::path shared = store / hash.substr(0, 2) / hash;
  // The marker holds the layout's version. Without it, the folder is somebody else's.
  if (read_file(store / ".huggingface-shared-blobs") != "1\n" ||
      !fs::equivalent((blob.parent_path() / target).parent_path(), shared.parent_path(), no_link)) {
    return std::nullopt;
  }
  return shared;
}

bool is_linked(const fs::path& shared, const std::set<fs::path>& except) {
  const fs::path cache = shared.parent_path().parent_path().parent_path();
  for (const fs::path& repository : fs::directory_iterator(cache)) {
    if (repository.filename().string().find("--") == std::string::npos) continue;
    std::error_code error;
    for (const fs::path& blob : fs::directory_iterator(repository / "blobs", error)) {
      std::error_code no_link;
      if (fs::read_symlink(blob, no_link).filename() == shared.filename() && !except.contains(blob))
        return true;
    }
    if (error == std::errc::permission_denied) return true;
  }
  return false;
}

void collect_shared_blob(const fs::path& shared) {
  // huggingface_hub holds this lock while it adds a link.
  CacheFile lock(fs::path(shared) += ".lock");
  if (!lock.try_lock() || is_linked(shared, {})) return;
  fs::remove(shared);
  fs::remove(fs::path(shared) += ".refs");
}

}  // namespace tenon::hub
