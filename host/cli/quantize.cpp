#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "core/support/text.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {
namespace {

api::Item parse_tensor_type(const std::string& text) {
  const size_t mark = text.rfind('=');
  if (mark == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "--tensor-type must be PATTERN=TYPE, such as '*.attn_v.*=q8_0', not '{}'", text);
  }
  return {text.substr(0, mark), text.substr(mark + 1)};
}

std::string summary_of(const Json& report) {
  std::vector<std::string> parts;
  for (const auto& [type, total] : report.at("types").items()) {
    parts.push_back(fmt::format("{} {}", total.at("tensors").dump(), lower_case(type)));
  }
  const uint64_t bytes = report.at("bytes");
  return fmt::format("{}, {:.2f} bits a weight; tensors: {}", size_text(bytes),
                     8.0 * bytes / report.at("elements").get<double>(), fmt::join(parts, ", "));
}

}  // namespace

std::string quantization_types() {
  std::vector<std::string> names;
  for (const api::Item& type : api::quantize_list_types()) names.push_back(type.name);
  return fmt::to_string(fmt::join(names, ", "));
}

void quantize(const QuantizeArguments& options, Console& console) {
  const api::Runtime runtime = start_file_runtime(options.model, console);
  api::QuantizeOptions recipe{.on_progress = show_progress(console, "hashing"),
                              .type = options.type,
                              .imatrix = options.importance};
  for (const std::string& text : options.overrides)
    recipe.tensor_types.push_back(parse_tensor_type(text));

  catch_termination();
  const Json report = Json::parse(api::quantize(runtime, options.model.name, options.out, recipe));
  console.end_progress();
  console.log().info("wrote {}: {}", options.out, summary_of(report));
  if (report.contains("mmproj")) {
    console.log().info("wrote {}, its vision encoder", text_at(report, "mmproj"));
  }
}

}  // namespace tenon::cli
