// The arguments of the commands in model_tools.hpp.
#pragma once

#include "host/cli/argument_builder.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {

inline void declare(const Arguments& add, PullOptions& options) {
  add.word("MODEL", "", "owner/repo[@REVISION][:QUANT]. A QUANT that is not there is made",
           options.model.name)
      ->required();
  add.threads(options.model);
  add.config(options.model);
}

inline void declare(const Arguments& add, ListOptions& options) {
  add.flag("--json", "Print JSON", options.json);
}

inline void declare(const Arguments& add, RemoveOptions& options) {
  add.word("MODEL", "", "All of owner/repo, or only its @REVISION or its :QUANT", options.model)
      ->required();
  add.flag("-y,--yes", "Do not ask", options.yes);
}

inline void declare(const Arguments& add, InspectOptions& options) {
  add.model_name(options.model);
  add.flag("--template", "Print only the chat template", options.chat_template)
      ->excludes(add.flag("--tensors", "List every tensor too", options.tensors))
      ->excludes(add.flag("--json", "Print JSON", options.json));
  add.backend(options.model);
  add.config(options.model);
}

inline void declare(const Arguments& add, EstimateOptions& options) {
  add.model_name(options.model);
  add.count("--parallel", "Sequences at once, each with a full context", options.parallel, 1, 4096);
  add.flag("--json", "Print JSON", options.json);
  add.model_settings(options.model);
  add.speculation(options.model);
  add.vision(options.model);
}

inline void declare(const Arguments& add, QuantizeArguments& options) {
  add.model_name(options.model);
  add.word("OUT,--out", "FILE", "The GGUF file to write", options.out)->required();
  add.word("--type", "TYPE", "One of " + quantization_types(), options.type)
      ->default_str(options.type);
  add.word("--imatrix", "FILE", "From `tenon imatrix` or llama.cpp; it lowers the error",
           options.importance);
  add.words("--tensor-type", "PATTERN=TYPE",
            "Give some matrices a type: '*.attn_v.*=q8_0' (repeatable)", options.overrides);
  add.threads(options.model);
  add.config(options.model);
}

inline void declare(const Arguments& add, ImatrixArguments& options) {
  add.model_name(options.model);
  add.word("--file", "FILE", "The text; '-' is the standard input", options.file)->required();
  add.word("--out", "FILE", "The importance matrix to write, as GGUF", options.out)->required();
  add.count("--window", "Tokens in each fresh sequence (default: 512)", options.window, 2);
  add.count("--max-tokens", "Use only the first N tokens of the text", options.max_tokens, 1);
  add.backend(options.model);
  add.threads(options.model);
  add.weights(options.model);
  add.config(options.model);
}

inline void declare(const Arguments& add, MergeArguments& options) {
  add.words("ADAPTER", "", "Two or more PEFT folders", options.adapters)
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  add.word("--out", "FOLDER", "The new adapter", options.out)->required();
  add.word("--method", "NAME", "linear (default), slerp or ties", options.method);
  add.value(
         "--coefficients", "X,Y", "One for each (default: a mean for linear, and 1 for ties)",
         [&options](Text text) { options.weights.push_back(parse_real("--coefficients", text)); })
      ->delimiter(',')
      ->take_all();
  add.real("--position", "Of slerp: from 0, the first, to 1 (default: 0.5)", options.position);
  add.real("--density", "Of ties: the share of each delta to keep (default: 0.5)", options.density);
  add.count("--rank", "Of the result (default: the sum of theirs)", options.rank, 1, 4096);
  add.flag("--json", "Print JSON", options.json);
}

inline void declare(const Arguments& add, PinOptions& options) {
  add.model_name(options.model);
  add.word("--out", "FILE", "The pin file to write", options.out)
      ->excludes(add.word("--check", "FILE", "The pin file to verify", options.check));
  add.list_setting("--lora", "[NAME=]PATH", "An adapter to pin with it (repeatable)", "lora",
                   options.model.settings)
      ->group("Settings");
  add.setting("--draft-model", "MODEL", "A draft model to pin with it", "draft_model",
              options.model.settings)
      ->group("Settings");
  add.mmproj(options.model);
  add.config(options.model);
}

}  // namespace tenon::cli
