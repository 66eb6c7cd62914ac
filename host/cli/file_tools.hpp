// What the commands that work on a model's files share.
#pragma once

#include <string>

#include <tenon/tools.hpp>

#include "host/cli/library.hpp"
#include "loaders/files/output_file.hpp"

namespace tenon::cli {

/// As start_runtime(), but it also shows what a download or a conversion is doing, whatever the
/// setting `log_level` says. It is for work that starts no plugin, since they are talkative.
api::Runtime start_file_runtime(const SettingFlags& flags, Console& console);

/// For a command that takes no settings, and so works even if the config file is wrong.
api::Runtime start_bare_runtime();

/// The file or folder that a name stands for, fetched as a load would fetch it. It leaves no thread
/// running.
std::string locate_model(const std::string& name, const SettingFlags& flags, Console& console);

/// Fails if `file` would replace one of the files of a loaded model, or `text_file`.
void refuse_to_overwrite(const OutputFile& file, const ModelSession& loaded,
                         const std::string& text_file = {});

}  // namespace tenon::cli
