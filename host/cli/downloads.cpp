// `pull`, `list` and `rm`.

#include <algorithm>

#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_source.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/settings.hpp"
#include "loaders/hub/cache_contents.hpp"

namespace tenon::cli {
namespace {

std::filesystem::path cache_folder() {
  std::filesystem::path cache = HubSettings::from_environment().cache;
  if (cache.empty()) fail(ErrorKind::invalid_argument, "there is no cache folder: set HF_HOME");
  return cache;
}

bool confirms(const std::string& question) {
  std::ignore = write_all(STDERR_FILENO, question + " [y/N] ");
  std::string answer;
  while (answer.find('\n') == std::string::npos &&
         read_some(STDIN_FILENO, "the standard input", answer)) {
  }
  if (isatty(STDIN_FILENO) != 1 || answer.empty()) std::ignore = write_all(STDERR_FILENO, "\n");
  answer = answer.substr(0, answer.find_first_of("\r\n"));
  return answer == "y" || answer == "Y" || answer == "yes";
}

}  // namespace

void pull(const PullOptions& options, Console& console) {
  catch_termination();
  if (std::error_code ignored; std::filesystem::exists(options.model.name, ignored)) {
    fail(ErrorKind::invalid_argument,
         "{} is a path here, which wins over a repository; there is nothing to pull",
         options.model.name);
  }
  HubSettings hub = HubSettings::from_environment();
  hub.updates = true;
  const std::filesystem::path path =
      locate_model(options.model.name, read_settings(options.model, console), console, hub);
  warn_of_unsupported_text(path, console);
  print(path.string() + '\n');
}

void list(const ListOptions& options, Console& console) {
  const std::vector<hub::CachedRepo> repos = hub::list_cache(cache_folder());
  Json all = Json::array();
  std::string text;
  uint64_t total = 0;
  for (const auto& [id, bytes, models, partial_bytes] : repos) {
    Json& listed = all.emplace_back(Json{{"repository", id},
                                         {"bytes", bytes},
                                         {"partial_bytes", partial_bytes},
                                         {"models", Json::array()}})["models"];
    total += bytes;
    for (const auto& [name, size, is_whole] : models) {
      listed.push_back({{"name", name}, {"bytes", size}, {"whole", is_whole}});
      text +=
          fmt::format("{:>10}  {}{}\n", size_text(size), name, is_whole ? "" : "  (incomplete)");
    }
    if (partial_bytes > 0)
      text += fmt::format("{:>10}  {}  (downloads that have not finished)\n",
                          size_text(partial_bytes), id);
    if (models.empty() && partial_bytes == 0)
      text += fmt::format("{:>10}  {}  (nothing that Tenon loads)\n", size_text(bytes), id);
  }
  options.json ? print_json(all) : print(text);
  console.log().info("{} in {}", repos.empty() ? "nothing" : size_text(total),
                     cache_folder().string());
}

void remove_model(const RemoveOptions& options, Console& /*console*/) {
  const hub::Removal removal(cache_folder(), options.model);
  const std::string size = size_text(removal.bytes());
  std::string files;
  for (const std::string& name : removal.weight_files()) files += fmt::format("  {}\n", name);
  if (!options.yes &&
      !confirms(fmt::format("{}Removing {} frees {}. Go on?", files, options.model, size))) {
    fail(ErrorKind::cancelled, "nothing was removed; --yes skips the question");
  }
  removal.carry_out();
  print(fmt::format("removed {}, which freed {}\n", options.model, size));
}

}  // namespace tenon::cli
