#include "host/cli/commands.hpp"
#include "host/cli/library.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {

void explain(const ExplainOptions& options, Console& console) {
  const ModelSession loaded(options.model, console);
  std::string report = loaded.model.explain(options.json ? TENON_REPORT_JSON : TENON_REPORT_TEXT);
  if (!report.ends_with('\n')) report += '\n';
  print(report);
}

}  // namespace tenon::cli
