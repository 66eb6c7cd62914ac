#include <fmt/format.h>

#include "host/api/files.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "loaders/files/output_file.hpp"
#include "loaders/model/load_checkpoint.hpp"

namespace tenon::library {
namespace {

/// The model comes first.
std::vector<PinSubject> subjects_of(const RuntimeState& runtime, std::string_view name,
                                    const Settings& settings, const tenon_load_options& options) {
  std::vector<PinSubject> subjects{
      {"model", std::string(name), fetch_model(runtime, name, options)}};
  for (const auto& [adapter, path] : settings.adapters)
    subjects.push_back({"adapter", adapter, path});
  if (const std::filesystem::path& mmproj = settings.vision.mmproj; !mmproj.empty())
    subjects.push_back({"mmproj", mmproj.filename().string(), mmproj});
  if (const std::string& draft = settings.draft_model; !draft.empty())
    subjects.push_back({"model", draft, fetch_model(runtime, draft, options)});
  return subjects;
}

void write_pin(RuntimeState& runtime, std::string_view name, std::string_view out,
               const tenon_load_options& options) {
  const Settings settings = settings_for(runtime, options);
  const std::vector<PinSubject> subjects = subjects_of(runtime, name, settings, options);
  OutputFile file{std::string(out)};
  // What would not load is not pinned.
  const Checkpoint base = load_checkpoint(subjects.front().path, runtime.log);
  for (const auto& [adapter, path] : settings.adapters) load_adapter(adapter, path, base);
  // The files of `require_pin` are no inputs here: pinning again replaces one.
  file.spare(settings.config_files);
  for (const PinSubject& subject : subjects) file.spare(input_files(subject.path, {}));
  file.write(runtime.pinner.make_manifest(subjects, hashing_progress(options)));
  file.commit();
}

void check_pin(const RuntimeState& runtime, std::string_view name,
               const std::filesystem::path& manifest, const tenon_load_options& options) {
  const std::vector<PinSubject> subjects =
      subjects_of(runtime, name, settings_for(runtime, options), options);
  Pinner pinner;  // Not the runtime's, which remembers hashes: a check reads every byte again.
  for (const PinSubject& subject : subjects)
    pinner.verify(subject, {&manifest, 1}, hashing_progress(options), runtime.log);
  if (const auto names = Pinner::names_in(manifest); names.size() > subjects.size()) {
    fail(ErrorKind::invalid_argument,
         "{} pins {}; give the others too, with --lora, --mmproj or --draft-model",
         manifest.string(), fmt::join(names, ", "));
  }
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_pin_write(tenon_runtime* runtime, const char* name, const char* out,
                             const tenon_load_options* options) {
  return guarded([&] {
    const auto state = begin_blocking_call(runtime, "tenon_pin_write");
    write_pin(*state, required_text(name, "name"), required_path(out, "out"),
              read_struct(options, "options"));
  });
}

tenon_error* tenon_pin_check(tenon_runtime* runtime, const char* name, const char* pin_file,
                             const tenon_load_options* options) {
  return guarded([&] {
    const auto state = begin_blocking_call(runtime, "tenon_pin_check");
    check_pin(*state, required_text(name, "name"), required_path(pin_file, "pin_file"),
              read_struct(options, "options"));
  });
}
