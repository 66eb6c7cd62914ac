#pragma once

#include <string>
#include <string_view>

namespace tenon::hub {

struct RepoName {
  std::string owner;
  std::string repo;
  std::string quantization;  ///< Empty if none was asked for.

  /// Reads `owner/repo[:QUANT]` from text that is known to name no file or folder.
  static RepoName parse(std::string_view text);

  std::string id() const { return owner + "/" + repo; }
};

}  // namespace tenon::hub
