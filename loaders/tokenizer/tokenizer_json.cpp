#include "loaders/tokenizer/tokenizer_json.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/support/base64.hpp"
#include "loaders/tokenizer/bert_steps.hpp"
#include "loaders/tokenizer/post_processor.hpp"

namespace tenon {
namespace {

using Spec = TokenizerSpec;
using Behavior = Spec::Split::Behavior;
using Prefix = Spec::MarkSpaces::Prefix;

std::string_view text_of(JsonField field) { return field.get<std::string_view>(); }
bool flag(JsonField field, bool otherwise) { return field.find<bool>().value_or(otherwise); }

[[noreturn]] void refuse(JsonField name) {
  name.reject(ErrorKind::unsupported,
              fmt::format("is '{}', which is not supported", text_of(name)));
}

template <class T>
T choose(JsonField name, std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [choice, value] : choices) {
    if (choice == text_of(name)) return value;
  }
  refuse(name);
}

/// Visits the steps of a stage, which is absent, one step, or a Sequence of them under `list`.
void for_each_step(JsonField stage, std::string_view list,
                   const std::function<void(JsonField)>& visit) {
  if (!stage) return;
  if (text_of(stage["type"]) == "Sequence") {
    stage[list].for_each_element([&](JsonField step) { for_each_step(step, list, visit); });
  } else {
    visit(stage);
  }
}

Spec::Pattern read_pattern(JsonField pattern) {
  const bool is_regex = !pattern["String"];
  return {std::string(text_of(pattern[is_regex ? "Regex" : "String"])), is_regex};
}

Spec::NormalizeStep read_normalizer(JsonField step) {
  const std::string_view type = text_of(step["type"]);
  if (type == "Lowercase") return Spec::Lowercase{};
  if (type == "Prepend") return Spec::Prepend{std::string(text_of(step["prepend"]))};
  if (type == "Strip") {
    return Spec::Strip{step["strip_left"].get<bool>(), step["strip_right"].get<bool>()};
  }
  if (type == "Replace") {
    return Spec::Replace{read_pattern(step["pattern"]), std::string(text_of(step["content"]))};
  }
  if (type == "Precompiled") {
    const JsonField encoded = step["precompiled_charsmap"];
    std::optional<std::string> charsmap = from_base64(std::string(text_of(encoded)));
    if (!charsmap) encoded.reject(ErrorKind::invalid_file, "is not base64");
    return Spec::Precompiled{*std::move(charsmap)};
  }
  using enum Spec::UnicodeForm;
  return choose<Spec::UnicodeForm>(step["type"],
                                   {{"NFC", nfc}, {"NFD", nfd}, {"NFKC", nfkc}, {"NFKD", nfkd}});
}

Behavior read_behavior(JsonField name) {
  return choose<Behavior>(name, {{"Isolated", Behavior::isolated},
                                 {"Removed", Behavior::removed},
                                 {"MergedWithPrevious", Behavior::merged_with_previous},
                                 {"MergedWithNext", Behavior::merged_with_next},
                                 {"Contiguous", Behavior::contiguous}});
}

/// A Metaspace step's prefix rule. Older files have only `add_prefix_space`.
Prefix read_metaspace(JsonField step) {
  if (text_of(step["replacement"]) != space_mark) refuse(step["replacement"]);
  if (!flag(step["add_prefix_space"], true)) return Prefix::never;
  if (!step["prepend_scheme"]) return Prefix::every_word;
  return choose<Prefix>(
      step["prepend_scheme"],
      {{"always", Prefix::every_word}, {"first", Prefix::first_word}, {"never", Prefix::never}});
}

Spec::Split read_split(JsonField step) {
  const std::string_view type = text_of(step["type"]);
  if (type == "Split") {
    return {read_pattern(step["pattern"]), read_behavior(step["behavior"]),
            flag(step["invert"], false)};
  }
  if (type == "WhitespaceSplit") return split_at_white_space();
  if (type == "Digits") {
    const bool apart = flag(step["individual_digits"], false);
    return {{R"(\p{N})"}, apart ? Behavior::isolated : Behavior::contiguous};
  }
  if (type == "Punctuation") {
    return {{std::string(punctuation_pattern)},
            step["behavior"] ? read_behavior(step["behavior"]) : Behavior::isolated};
  }
  refuse(step["type"]);
}

void read_pre_tokenizer(JsonField step, Spec& spec) {
  if (spec.alphabet == Spec::Alphabet::bytes) {
    step.reject(ErrorKind::unsupported, "comes after a ByteLevel step, which is not supported");
  }
  std::vector<Spec::SplitStep>& steps = spec.pre_tokenizer;
  const std::string_view type = text_of(step["type"]);
  if (type == "BertPreTokenizer") {
    add_bert_pre_tokenizer(spec);
  } else if (type == "ByteLevel" && spec.alphabet == Spec::Alphabet::characters) {
    spec.alphabet = Spec::Alphabet::bytes;
    if (step["add_prefix_space"].get<bool>()) {
      steps.emplace_back(Spec::MarkSpaces{" ", Prefix::every_word});
    }
    if (flag(step["use_regex"], true)) {
      steps.emplace_back(Spec::Split{{std::string(gpt2_word_pattern)}});
    }
  } else if (type == "Metaspace") {
    const std::string mark(space_mark);
    steps.emplace_back(Spec::MarkSpaces{mark, read_metaspace(step)});
    if (flag(step["split"], true)) {
      steps.emplace_back(Spec::Split{{mark, false}, Behavior::merged_with_next});
    }
  } else {
    steps.emplace_back(read_split(step));
  }
}

/// The alphabet decides how tokens decode. This checks that the file asks for nothing else.
void read_decoder(JsonField step, Spec& spec) {
  const std::string_view type = text_of(step["type"]);
  if ((type == "ByteLevel") != (spec.alphabet == Spec::Alphabet::bytes)) {
    step["type"].reject(ErrorKind::unsupported,
                        fmt::format("is '{}', which does not undo the pre-tokenizer", type));
  }
  if (type == "WordPiece" && spec.alphabet == Spec::Alphabet::word_pieces) {
    spec.drops_leading_space = true;
  } else if (type == "Metaspace") {
    spec.drops_leading_space = read_metaspace(step) != Prefix::never;
  } else if (type == "Replace") {
    if (read_pattern(step["pattern"]).text != space_mark || text_of(step["content"]) != " ") {
      step.reject(ErrorKind::unsupported, "does more than restore spaces, which is not supported");
    }
  } else if (type == "Strip") {
    const auto start = step["start"].get<int32_t>();
    if (text_of(step["content"]) != " " || start > 1 || step["stop"].get<int32_t>() != 0) {
      step.reject(ErrorKind::unsupported, "strips more than one leading space: not supported");
    }
    spec.drops_leading_space = start == 1;
  } else if (type != "ByteLevel" && type != "ByteFallback" && type != "Fuse") {
    refuse(step["type"]);
  }
}

void read_vocabulary(JsonField vocabulary, Spec& spec) {
  vocabulary.for_each_member([&](std::string_view token, JsonField value) {
    const auto id = value.get<TokenId>();
    if (id < 0 || id >= max_vocabulary_size) {
      value.reject(ErrorKind::invalid_file, fmt::format("has the impossible id {}", id));
    }
    if (id >= std::ssize(spec.vocabulary)) spec.vocabulary.resize(id + 1);
    if (!spec.vocabulary[id].empty()) {
      value.reject(ErrorKind::invalid_file,
                   fmt::format("has the same id as '{}'", spec.vocabulary[id]));
    }
    spec.vocabulary[id] = token;
  });
}

void read_merge(JsonField merge, Spec& spec) {
  if (merge.is_array() && merge.size() == 2) {
    spec.merges.push_back({text_of(merge[0]), text_of(merge[1])});
    return;
  }
  const std::string_view text = merge.is_string() ? text_of(merge) : "";
  if (text.starts_with("#version")) return;
  const auto pair = Spec::Merge::parse(text);
  if (!pair) merge.reject(ErrorKind::invalid_file, "is not a pair of tokens");
  spec.merges.push_back(*pair);
}

void read_bert_normalizer(JsonField step, Spec& spec) {
  const bool lowers = flag(step["lowercase"], true);
  add_bert_normalizer({.lowers = lowers,
                       .strips_accents = flag(step["strip_accents"], lowers),
                       .cleans = flag(step["clean_text"], true),
                       .parts_ideographs = flag(step["handle_chinese_chars"], true)},
                      spec);
}

void read_word_pieces(JsonField model, Spec& spec) {
  // Spelling a word takes cubic time.
  constexpr int32_t most_characters = 256;
  const JsonField mark = model["continuing_subword_prefix"];
  if (text_of(mark) != word_piece_mark) refuse(mark);
  const JsonField longest = model["max_input_chars_per_word"];
  spec.longest_word = longest.get<int32_t>();
  if (spec.longest_word > most_characters) {
    longest.reject(ErrorKind::unsupported, fmt::format("must be at most {}", most_characters));
  }
  spec.alphabet = Spec::Alphabet::word_pieces;
  read_vocabulary(model["vocab"], spec);
  spec.unknown = model["vocab"][text_of(model["unk_token"])].find<TokenId>();
}

void read_unigram(JsonField model, Spec& spec) {
  if (const JsonField bytes = model["byte_fallback"]; !bytes.is_off()) {
    bytes.reject(ErrorKind::unsupported, "is true, which is not supported in a Unigram model");
  }
  model["vocab"].for_each_element([&](JsonField entry) {
    spec.vocabulary.push_back(text_of(entry[0]));
    spec.log_probabilities.push_back(entry[1].get<double>());
  });
  spec.unknown = model["unk_id"].find<TokenId>();
}

void read_model(JsonField model, Spec& spec) {
  // The oldest files do not name the type, so each is known by a member that only it has.
  if (model["max_input_chars_per_word"]) return read_word_pieces(model, spec);
  if (model["unk_id"] || model["type"].find<std::string_view>() == "Unigram")
    return read_unigram(model, spec);
  if ((model["type"] || !model["merges"]) && text_of(model["type"]) != "BPE") refuse(model["type"]);
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key] && !text_of(model[key]).empty()) refuse(model[key]);
  }
  if (model["dropout"].find<float>().value_or(0) != 0) {
    model["dropout"].reject(ErrorKind::unsupported, "asks for random merges: not supported");
  }
  if (!model["merges"]) model["merges"].reject(ErrorKind::invalid_file, "is missing");

  read_vocabulary(model["vocab"], spec);
  spec.merges.reserve(model["merges"].size());
  model["merges"].for_each_element([&](JsonField merge) { read_merge(merge, spec); });
  spec.ignore_merges = flag(model["ignore_merges"], false);
  spec.byte_fallback = flag(model["byte_fallback"], false);
  spec.fuse_unknown = flag(model["fuse_unk"], false);
  if (const auto name = model["unk_token"].find<std::string_view>()) {
    spec.unknown = model["vocab"][*name].find<TokenId>();
  }
}

}  // namespace

TokenizerSpec::AddedToken read_added_token(JsonField entry, TokenId id) {
  const bool special = flag(entry["special"], false);
  return {.id = id,
          .text = std::string(text_of(entry["content"])),
          .control = special,
          .normalized = flag(entry["normalized"], !special),
          .lstrip = flag(entry["lstrip"], false),
          .rstrip = flag(entry["rstrip"], false),
          .single_word = flag(entry["single_word"], false)};
}

TokenizerSpec read_tokenizer_json(const JsonDocument& file) {
  Spec spec{.alphabet = Spec::Alphabet::characters, .pair = PairTemplate{}};
  read_model(file["model"], spec);
  file["added_tokens"].for_each_element([&](JsonField entry) {
    spec.added_tokens.push_back(read_added_token(entry, entry["id"].get<TokenId>()));
  });
  for_each_step(file["normalizer"], "normalizers", [&](JsonField step) {
    if (text_of(step["type"]) == "BertNormalizer") return read_bert_normalizer(step, spec);
    spec.normalizer.push_back(read_normalizer(step));
  });
  for_each_step(file["pre_tokenizer"], "pretokenizers",
                [&](JsonField step) { read_pre_tokenizer(step, spec); });
  for_each_step(file["post_processor"], "processors",
                [&](JsonField step) { read_post_processor(step, spec); });
  for_each_step(file["decoder"], "decoders", [&](JsonField step) { read_decoder(step, spec); });
  return spec;
}

}  // namespace tenon
