#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/user_text.hpp"

namespace tenon::cli {

void imatrix(const ImatrixArguments& options, Console& console) {
  const api::Runtime runtime = start_runtime(options.model, console);
  const std::string text = read_user_text(options.file);
  catch_termination();
  if (std::error_code ignored;
      options.file == "-" && std::filesystem::is_regular_file(options.out, ignored)) {
    // libtenon protects a text file by its name, which a redirected input lacks.
    const std::filesystem::path input = "/dev/stdin";
    OutputFile(options.out).spare({&input, 1});
  }
  const std::string model = locate_model(options.model.name, options.model, console);
  const Json report =
      Json::parse(api::imatrix_collect(runtime, model, options.out,
                                       {.on_progress = show_progress(console, "hashing"),
                                        .text = text,
                                        .dataset = options.file,
                                        .window = options.window.value_or(0),
                                        .max_tokens = options.max_tokens.value_or(0)}));
  console.log().info("wrote {}: {} matrices, from {} tokens", options.out,
                     report.at("matrices").dump(), report.at("tokens").dump());
}

}  // namespace tenon::cli
