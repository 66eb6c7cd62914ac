// huggingface_hub keeps one copy of a large file for the whole cache, as blobs/XX/HASH. Each
// repository that has the file holds a link to it among its own blobs.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

namespace tenon::hub {

/// The shared file that `CACHE/REPOSITORY/blobs/NAME` links to, if it is such a link. The file
/// itself may be missing.
std::optional<std::filesystem::path> shared_blob_of(const std::filesystem::path& blob);

/// Whether a repository of any kind links to `shared`, other than by one of `except`. A repository
/// that cannot be read may, so it counts.
bool is_linked(const std::filesystem::path& shared, const std::set<std::filesystem::path>& except);

/// Removes it unless something links to it, or another program holds its lock.
void collect_shared_blob(const std::filesystem::path& shared);

}  // namespace tenon::hub
