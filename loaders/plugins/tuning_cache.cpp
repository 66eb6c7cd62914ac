#include "loaders/plugins/tuning_cache.hpp"

#include <chrono>
#include <fstream>
#include <utility>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/config/user_folders.hpp"
#include "loaders/files/digest.hpp"
#include "loaders/files/output_file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Kind = TrialResult::Kind;

std::chrono::hours lifetime_of(Kind kind) {
  return kind == Kind::noisy ? std::chrono::hours(1) : std::chrono::days(30);
}

}  // namespace

TuningCache::TuningCache(std::string circumstances)
    : circumstances_(std::move(circumstances)), folder_(user_folder(UserFolder::cache)) {}

std::optional<TrialResult> TuningCache::find(std::string_view entrants) const {
  if (!folder_) return std::nullopt;
  const fs::path file = file_of(entrants);
  std::ifstream text(file);
  text.imbue(std::locale::classic());
  unsigned kind = 0;
  TrialResult result;
  std::string end;
  text >> kind >> result.winner >> result.speedup >> end;
  if (end != "end" || kind > static_cast<unsigned>(Kind::other_bits)) return std::nullopt;
  result.kind = static_cast<Kind>(kind);

  std::error_code gone;
  const fs::file_time_type written = fs::last_write_time(file, gone);
  if (gone || abs(fs::file_time_type::clock::now() - written) >= lifetime_of(result.kind))
    return std::nullopt;
  return result;
}

bool TuningCache::record(std::string_view entrants, const TrialResult& result) const {
  if (!folder_) return false;
  const fs::path file = file_of(entrants);
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  try {
    OutputFile output(file);
    output.write(fmt::format("{} {} {:.3f} end\n", static_cast<unsigned>(result.kind),
                             result.winner, result.speedup));
    output.commit();
    return true;
  } catch (const Error&) {
    return false;
  }
}

fs::path TuningCache::file_of(std::string_view entrants) const {
  Digest digest;
  digest.add(fmt::format("{}\n{}", circumstances_, entrants));
  return folder_.value_or("") / "tuning" / digest.finish().substr(0, 32);
}

}  // namespace tenon
