#include "host/cli/file_tools.hpp"

namespace tenon::cli {

api::Runtime start_file_runtime(const SettingFlags& flags, Console& console) {
  SettingFlags informative = flags;
  informative.settings.push_back({"log_level", "info"});  // --quiet and --verbose still win.
  return start_runtime(informative, console);
}

api::Runtime start_bare_runtime() { return api::Runtime({.settings = {{"threads", "1"}}}); }

std::string locate_model(const std::string& name, const SettingFlags& flags, Console& console) {
  std::string path = api::model_locate(start_file_runtime(flags, console), name,
                                       {.on_progress = show_progress(console)});
  console.end_progress();
  return path;
}

void refuse_to_overwrite(const OutputFile& file, const ModelSession& loaded,
                         const std::string& text_file) {
  std::vector<std::filesystem::path> inputs{text_file == "-" ? "/dev/stdin" : text_file};
  for (const api::Item& input : api::model_list_files(loaded.runtime, loaded.info.path)) {
    inputs.emplace_back(input.value);
  }
  file.spare(inputs);
}

}  // namespace tenon::cli
