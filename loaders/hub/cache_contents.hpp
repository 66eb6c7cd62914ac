#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// What the cache holds, whoever put it there.

namespace tenon::hub {

struct CachedRepo {
  struct Model {
    std::string name;  ///< What to type for it: "owner/repo@v1:Q4_K_M".
    uint64_t bytes = 0;
    bool is_whole = false;
  };

  std::string id;
  uint64_t bytes = 0;  ///< Of all its files, partial downloads included.
  std::vector<Model> models;
  uint64_t partial_bytes = 0;
};

/// Sorted by id.
std::vector<CachedRepo> list_cache(const std::filesystem::path& cache);

/// The files of `owner/repo`, or only those of its `@REVISION` or its `:QUANT`. Content that the
/// rest of the repository shares stays, as does content that another repository links to.
class Removal {
 public:
  /// Fails if there are none.
  Removal(const std::filesystem::path& cache, std::string_view model);

  uint64_t bytes() const;
  std::set<std::string> weight_files() const;

  /// Fails while another program is writing to the repository.
  void carry_out() const;

 private:
  std::filesystem::path locks_;
  std::vector<std::filesystem::path> paths_;      ///< What leads to a file comes before it.
  std::set<std::filesystem::path> shared_blobs_;  ///< Those that only `paths_` link to.
};

}  // namespace tenon::hub
