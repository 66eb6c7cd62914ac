#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/models/family.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/files/companion_files.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/tokenizer/formats.hpp"
#include "loaders/tokenizer/pre_tokenizer_names.hpp"
#include "loaders/tokenizer/sentence_settings.hpp"
#include "loaders/tokenizer/tiktoken.hpp"
#include "loaders/tokenizer/tokenizer_class.hpp"
#include "loaders/tokenizer/tokenizer_json.hpp"

namespace tenon {
namespace {

using std::filesystem::path;

constexpr size_t max_template_bytes = size_t{16} << 20;

/// The files of a folder that bear on text. Any may be missing.
struct Files {
  explicit Files(const path& folder)
      : tokenizer(folder / "tokenizer.json"),
        tokenizer_config(folder / "tokenizer_config.json"),
        special_tokens_map(folder / "special_tokens_map.json"),
        config(folder / "config.json"),
        generation_config(folder / "generation_config.json") {}

  /// special_tokens_map.json prevails only in folders from before `added_tokens_decoder`.
  JsonField special(std::string_view key) const {
    const JsonField current = tokenizer_config[key];
    const JsonField old = special_tokens_map[key];
    return old && (!current || !tokenizer_config["added_tokens_decoder"]) ? old : current;
  }

  /// Every id, of one or a list, that the model's own settings give for `key`.
  std::vector<TokenId> model_ids(std::string_view key) const {
    std::vector<TokenId> ids;
    const auto add = [&](JsonField id) {
      if (id && id.get<TokenId>() >= 0) ids.push_back(id.get<TokenId>());  // -1 stands for none.
    };
    for (const JsonField field :
         {config[key], config["text_config"][key], generation_config[key]}) {
      if (field.is_array()) {
        field.for_each_element(add);
      } else {
        add(field);
      }
      if (constexpr size_t most = 1024; ids.size() > most) {
        field.reject(ErrorKind::invalid_file, fmt::format("lists over {} tokens", most));
      }
    }
    return ids;
  }

  JsonDocument tokenizer;
  JsonDocument tokenizer_config;
  JsonDocument special_tokens_map;
  JsonDocument config;
  JsonDocument generation_config;
};

/// tokenizer_config.json may list added tokens that tokenizer.json lacks, or give them other flags.
void add_configured_tokens(JsonField tokens, TokenizerSpec& spec) {
  std::unordered_map<TokenId, size_t> known;
  for (size_t i = 0; i < spec.added_tokens.size(); ++i) known.emplace(spec.added_tokens[i].id, i);
  tokens.for_each_member([&](std::string_view key, JsonField entry) {
    const TokenId id = parse_number<TokenId>(key).value_or(-1);
    if (id < 0) entry.reject(ErrorKind::invalid_file, "is not keyed by a token id");
    TokenizerSpec::AddedToken token = read_added_token(entry, id);
    const auto place = known.find(id);
    if (place == known.end()) return spec.added_tokens.push_back(std::move(token));
    TokenizerSpec::AddedToken& old = spec.added_tokens[place->second];
    token.control |= old.control;
    if (old.text == token.text) old = std::move(token);
  });
}

/// added_tokens.json has the place of `added_tokens_decoder` in older folders.
void add_listed_tokens(const JsonDocument& list, TokenizerSpec& spec) {
  std::unordered_set<TokenId> known;
  for (const auto& token : spec.added_tokens) known.insert(token.id);
  list.root().for_each_member([&](std::string_view text, JsonField entry) {
    const auto id = entry.get<TokenId>();
    if (known.contains(id)) return;
    if (id >= 0 && id < std::ssize(spec.vocabulary) && !spec.vocabulary[id].empty() &&
        spec.vocabulary[id] != text) {
      entry.reject(ErrorKind::invalid_file,
                   fmt::format("has the id of '{}' in tokenizer.json", spec.vocabulary[id]));
    }
    spec.added_tokens.push_back({.id = id, .text = std::string(text), .normalized = true});
  });
}

std::string_view token_text(JsonField token) {
  return (token.is_object() ? token["content"] : token).get<std::string_view>();
}

/// Makes control tokens of those that the settings call special, whatever tokenizer.json says.
class FolderSpecialTokens {
 public:
  FolderSpecialTokens(const Files& files, TokenizerSpec& spec, const Log& log)
      : vocabulary_(files.tokenizer["model"]["vocab"]), added_(&spec.added_tokens), log_(&log) {
    for (size_t i = 0; i < added_->size(); ++i) index_.emplace((*added_)[i].text, i);
  }

  std::optional<TokenId> declare(std::string_view text) {
    const auto known = index_.find(std::string(text));
    if (known != index_.end()) {
      (*added_)[known->second].control = true;
      return (*added_)[known->second].id;
    }
    const auto id = vocabulary_[text].find<TokenId>();
    if (id) {
      added_->push_back({.id = *id, .text = std::string(text), .control = true});
    } else {
      log_->warn("the special token '{}' is not in tokenizer.json, so it is ordinary text", text);
    }
    return id;
  }

 private:
  JsonField vocabulary_;
  std::vector<TokenizerSpec::AddedToken>* added_;
  const Log* log_;
  std::unordered_map<std::string, size_t> index_;
};

/// Sets BOS and EOS in `spec`, and returns the template's variables.
std::map<std::string, std::string> read_special_tokens(const Files& files, TokenizerSpec& spec,
                                                       const Log& log) {
  FolderSpecialTokens special(files, spec, log);
  std::map<std::string, std::string> variables;
  for (const std::string_view key : {"bos_token", "eos_token", "unk_token", "sep_token",
                                     "pad_token", "cls_token", "mask_token"}) {
    const JsonField token = files.special(key);
    if (!token || token_text(token).empty()) continue;
    variables.emplace(key, token_text(token));
    const std::optional<TokenId> id = special.declare(token_text(token));
    if (key == "bos_token") spec.bos = id;
    if (key == "eos_token") spec.eos = id;
  }
  // A model may name roles of its own, such as `image_token`.
  files.tokenizer_config.root().for_each_member([&](std::string_view key, JsonField token) {
    if (!key.ends_with("_token") || !(token.is_string() || token.is_object())) return;
    if (!token_text(token).empty() && variables.emplace(key, token_text(token)).second)
      special.declare(token_text(token));
  });
  for (const std::string_view key :
       {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"}) {
    const JsonField tokens = files.special(key);
    if (tokens.is_object()) {
      tokens.for_each_member([&](std::string_view name, JsonField token) {
        variables.emplace(name, token_text(token));
        special.declare(token_text(token));
      });
    } else {
      tokens.for_each_element([&](JsonField token) { special.declare(token_text(token)); });
    }
  }
  return variables;
}

/// The oldest folders, such as GPT-2's, name no special token and leave it to the model's settings.
void adopt_model_tokens(const Files& files, TokenizerSpec& spec, TextAssets& assets) {
  const auto adopt = [&](const std::string& name) -> std::optional<TokenId> {
    for (const TokenId id : files.model_ids(name + "_id")) {
      const auto token = std::ranges::find(spec.added_tokens, id, &TokenizerSpec::AddedToken::id);
      if (token == spec.added_tokens.end() || !token->control) continue;
      assets.special_tokens.emplace(name, token->text);
      return id;
    }
    return std::nullopt;
  };
  spec.bos = adopt("bos_token");
  spec.eos = adopt("eos_token");
}

/// `source` is one template, or a list of named ones.
void read_listed_templates(JsonField source, TextAssets& assets, const Log& log) {
  if (!source.is_array()) {
    assets.chat_template = source.find<std::string_view>().value_or("");
    return;
  }
  source.for_each_element([&](JsonField entry) {
    const auto name = entry["name"].get<std::string_view>();
    if (name == "default") assets.chat_template = entry["template"].get<std::string_view>();
    if (name == "tool_use") assets.tool_use_template = entry["template"].get<std::string_view>();
  });
  if (assets.chat_template.empty())
    log.warn("none of the model's chat templates is named 'default'");
}

/// As in transformers, chat_template.jinja hides every template of the JSON files.
void read_chat_templates(const path& folder, const Files& files, TextAssets& assets,
                         const Log& log) {
  if (const path file = folder / "chat_template.jinja"; is_present(file)) {
    assets.chat_template = read_text_file(file, max_template_bytes);
  } else if (const JsonField source = files.tokenizer_config["chat_template"]) {
    read_listed_templates(source, assets, log);
  } else {
    read_listed_templates(JsonDocument(folder / "chat_template.json")["chat_template"], assets,
                          log);
  }
  if (const path file = folder / "additional_chat_templates/tool_use.jinja"; is_present(file))
    assets.tool_use_template = read_text_file(file, max_template_bytes);
}

/// A stop string that is one added token ends a reply as any end token does.
void add_stop_tokens(JsonField stops, const TokenizerSpec& spec, TextAssets& assets) {
  const auto add = [&](JsonField stop) {
    const auto token = std::ranges::find(spec.added_tokens, stop.get<std::string_view>(),
                                         &TokenizerSpec::AddedToken::text);
    if (token != spec.added_tokens.end()) assets.end_tokens.push_back(token->id);
  };
  stops.is_string() ? add(stops) : stops.for_each_element(add);
}

/// The file has no word pattern, which is in the class's code. This is the class of Kimi's models.
bool has_only_tiktoken(const path& folder, const Files& files) {
  return !is_present(folder / "tokenizer.json") && is_present(folder / "tiktoken.model") &&
         files.tokenizer_config["tokenizer_class"].find<std::string_view>() == "TikTokenTokenizer";
}

void require_tokenizer_json(const path& folder) {
  if (is_present(folder / "tokenizer.json")) return;
  std::vector<std::string_view> others(other_tokenizer_files.begin(), other_tokenizer_files.end());
  others.emplace_back("tiktoken.model");
  for (const std::string_view other : others) {
    if (!is_present(folder / other)) continue;
    fail(ErrorKind::unsupported,
         "{} has its tokenizer only as {}, which is not supported; load it with transformers and "
         "save it again to get a tokenizer.json",
         folder.string(), other);
  }
  fail(ErrorKind::not_found, "{} has no tokenizer.json; copy it from the model's repository",
       folder.string());
}

}  // namespace

TextAssets load_folder_assets(const path& folder, const Log& log, const SpecVisitor& visit) {
  const Files files(folder);
  std::optional<TiktokenFile> ranks;
  TokenizerSpec spec;
  if (has_only_tiktoken(folder, files)) {
    spec = byte_level_rules({"kimi-k2"}, folder.string());
    ranks.emplace(folder / "tiktoken.model").fill(spec);
  } else {
    require_tokenizer_json(folder);
    spec = read_tokenizer_json(files.tokenizer);
  }
  apply_tokenizer_class(files.tokenizer_config, files.config, spec);
  if (auto& steps = spec.normalizer; lowers_sentences(folder)) {
    steps.emplace_back(TokenizerSpec::Lowercase{});
    std::ranges::rotate(steps, steps.end() - 1);
  }
  const size_t own_tokens = spec.added_tokens.size();
  const JsonField configured = files.tokenizer_config["added_tokens_decoder"];
  configured ? add_configured_tokens(configured, spec)
             : add_listed_tokens(JsonDocument(folder / "added_tokens.json"), spec);
  if (ranks) ranks->expect_whole(spec);
  const size_t listed_end = configured ? own_tokens : spec.added_tokens.size();

  TextAssets assets;
  assets.special_tokens = read_special_tokens(files, spec, log);
  if (assets.special_tokens.empty()) adopt_model_tokens(files, spec, assets);
  // A special token of added_tokens.json is matched before normalization.
  for (size_t i = own_tokens; i < listed_end; ++i)
    spec.added_tokens[i].normalized = !spec.added_tokens[i].control;
  set_tokenizer(assets, spec, ranks ? folder.string() : files.tokenizer.name());
  read_chat_templates(folder, files, assets, log);
  if (const ModelFamily* family = find_family_of_model_type(
          files.config["model_type"].find<std::string_view>().value_or(""));
      family != nullptr && assets.chat_template.empty()) {
    assets.chat_template = family->chat_template;
  }
  assets.end_tokens = files.model_ids("eos_token_id");
  if (spec.eos) assets.end_tokens.push_back(*spec.eos);
  add_stop_tokens(files.generation_config["stop_strings"], spec, assets);
  if (visit) visit(spec, assets);
  return assets;
}

}  // namespace tenon
