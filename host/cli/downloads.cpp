// `pull`, `list` and `rm`.

#include <algorithm>

#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {
namespace {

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

std::string describe_repo(const Json& repo) {
  std::string text;
  const auto add = [&text](uint64_t bytes, const std::string& name, std::string_view note) {
    text += fmt::format("{:>10}  {}{}\n", size_text(bytes), name, note);
  };
  for (const Json& model : repo.at("models")) {
    add(model.at("bytes"), model.at("name"), model.at("whole").get<bool>() ? "" : "  (incomplete)");
  }
  if (const uint64_t partial = repo.at("partial_bytes"); partial > 0)
    add(partial, repo.at("repository"), "  (downloads that have not finished)");
  if (text.empty()) add(repo.at("bytes"), repo.at("repository"), "  (nothing that Tenon loads)");
  return text;
}

}  // namespace

void pull(const PullOptions& options, Console& console) {
  catch_termination();
  const std::string path =
      api::hub_pull(start_file_runtime(options.model, console), options.model.name,
                    {.on_progress = show_progress(console)});
  console.end_progress();
  print(path + '\n');
}

void list(const ListOptions& options, Console& console) {
  const Json cache = Json::parse(api::hub_list(start_bare_runtime()));
  const Json& repos = cache.at("repositories");
  std::string text;
  uint64_t total = 0;
  for (const Json& repo : repos) {
    text += describe_repo(repo);
    total += repo.at("bytes").get<uint64_t>();
  }
  options.json ? print_json(repos) : print(text);
  console.log().info("{} in {}", repos.empty() ? "nothing" : size_text(total),
                     text_at(cache, "folder"));
}

void remove_model(const RemoveOptions& options, Console& /*console*/) {
  const api::Runtime runtime = start_bare_runtime();
  if (!options.yes) {
    const Json plan = Json::parse(api::hub_remove(runtime, options.model, TENON_REMOVE_DRY_RUN));
    std::string files;
    for (const Json& name : plan.at("weight_files"))
      files += fmt::format("  {}\n", name.get<std::string>());
    if (!confirms(fmt::format("{}Removing {} frees {}. Go on?", files, options.model,
                              size_text(plan.at("bytes"))))) {
      fail(ErrorKind::cancelled, "nothing was removed; --yes skips the question");
    }
  }
  const Json removed = Json::parse(api::hub_remove(runtime, options.model));
  print(fmt::format("removed {}, which freed {}\n", options.model, size_text(removed.at("bytes"))));
}

}  // namespace tenon::cli
