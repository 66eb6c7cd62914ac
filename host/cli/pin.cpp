#include "loaders/pin/pin.hpp"

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/model_source.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/settings.hpp"
#include "host/cli/streams.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "loaders/model/load_checkpoint.hpp"

namespace tenon::cli {

void pin(const PinOptions& options, Console& console) {
  if (options.out.empty() && options.check.empty())
    fail(ErrorKind::invalid_argument, "give --out to write a pin file, or --check to verify one");
  const Settings settings = read_settings(options.model, console);
  std::vector<PinSubject> subjects{
      {"model", options.model.name, locate_model(options.model.name, settings, console)}};
  for (const auto& [name, path] : settings.adapters) subjects.push_back({"adapter", name, path});
  if (const std::string& draft = settings.draft_model; !draft.empty())
    subjects.push_back({"model", draft, locate_model(draft, settings, console)});
  const Pinner::Progress progress = hashing_progress(console);

  Pinner pinner;
  if (!options.check.empty()) {
    const std::filesystem::path manifest = options.check;
    for (const PinSubject& subject : subjects)
      pinner.verify(subject, {&manifest, 1}, progress, console.log());
    console.end_progress();
    if (const auto names = Pinner::names_in(manifest); names.size() > subjects.size()) {
      fail(ErrorKind::invalid_argument,
           "{} pins {}; give the others too, with --lora or --draft-model", options.check,
           fmt::join(names, ", "));
    }
    return print(fmt::format("{} is as {} pins it\n", options.model.name, options.check));
  }
  catch_termination();
  OutputFile file(options.out);
  const Checkpoint base = load_checkpoint(subjects.front().path, console.log());
  for (const auto& [name, path] : settings.adapters) load_adapter(name, path, base);
  for (const PinSubject& subject : subjects)
    file.spare(inputs_of(subject.path, {}, {options.model.config_file}));
  file.write(pinner.make_manifest(subjects, progress));
  file.commit();
  console.end_progress();
  console.log().info("wrote {}; `--require-pin {}` loads nothing else", options.out, options.out);
}

}  // namespace tenon::cli
