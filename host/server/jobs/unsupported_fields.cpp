#include "host/server/jobs/unsupported_fields.hpp"

namespace tenon::server {
namespace {

void refuse(Members& body, Members::Keys keys, Members::Keys off) {
  for (const std::string_view key : keys) body.expect_off(key, off);
}

}  // namespace

void refuse_unsupported_sampling(Members& body) {
  refuse(body,
         {"mirostat", "mirostat_mode", "dynatemp_range", "dry_multiplier", "xtc_probability",
          "top_a", "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "no_repeat_ngram_size",
          "min_tokens", "min_new_tokens", "min_length", "n_indent"},
         {"0"});
  refuse(body, {"typical_p", "typ_p", "tfs_z", "num_beams", "best_of", "n", "n_cmpl"}, {"1"});
  refuse(body, {"top_n_sigma", "adaptive_target", "t_max_predict_ms"}, {"0", "-1"});
  refuse(body,
         {"samplers", "stop_token_ids", "bad_words", "allowed_token_ids", "logits_processors"},
         {"[]"});
  refuse(body, {"use_beam_search", "repetition_detection"}, {"false"});
  refuse(body, {"top_h"}, {});
}

void refuse_unsupported_features(Members& body) {
  // Inputs that the model would never see.
  refuse(body,
         {"messages", "input", "prompt", "system", "instructions", "suffix", "documents", "images",
          "image_data", "prompt_embeds", "previous_response_id", "conversation", "chat_template",
          "template", "system_prompt", "lora", "tools", "functions"},
         {R"("")", "[]"});
  refuse(body, {"truncate_prompt_tokens", "moderation", "compaction", "audio"}, {});
  refuse(body, {"raw", "background", "continue_final_message"}, {"false"});

  // Constraints that the reply would break.
  refuse(body,
         {"grammar", "regex", "ebnf", "guided_regex", "guided_choice", "guided_grammar",
          "output_format", "output_config", "allowed_tools"},
         {R"("")", "{}"});
  refuse(body, {"response_format"}, {R"({"type": "text"})"});
  refuse(body, {"tool_choice", "function_call"}, {R"("none")", R"("auto")"});
  refuse(body,
         {"thinking_token_budget", "thinking_budget", "thinking_budget_tokens", "reasoning_budget"},
         {"-1"});

  // Outputs that the reply would lack, or have in another form.
  refuse(body,
         {"echo", "logprobs", "return_token_ids", "include_stop_str_in_output",
          "return_tokens_as_token_ids"},
         {"false"});
  refuse(body, {"skip_special_tokens", "parallel_tool_calls", "generate"}, {"true"});
  refuse(body, {"top_logprobs", "n_probs"}, {"0"});
  refuse(body, {"prompt_logprobs", "logprob_token_ids"}, {});
  refuse(body, {"modalities"}, {R"(["text"])"});
  refuse(body, {"reasoning_format"}, {R"("auto")", R"("deepseek")", R"("parsed")"});
}

void refuse_unsupported_pooling(Members& body) {
  refuse(body,
         {"truncate_prompt_tokens", "input_type", "instruction", "task", "pooling",
          "output_dimension", "messages"},
         {});
  refuse(body, {"normalize", "use_activation", "add_special_tokens"}, {"true"});
  refuse(body, {"embd_normalize"}, {"2"});
  refuse(body, {"embed_dtype"}, {R"("float32")"});
}

}  // namespace tenon::server
