// Templates that rewrite a schema in a notation of their own know only its plainest forms.

#include "core/text/chat/shown_schema.hpp"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/support/parse_number.hpp"

namespace tenon::chat {
namespace {

using Json = OrderedJson;

void for_each_subschema(Json& schema, const std::function<void(Json&)>& visit) {
  for (const char* key : {"items", "additionalProperties", "propertyNames"}) {
    if (schema.contains(key)) visit(schema[key]);
  }
  for (const char* key :
       {"properties", "patternProperties", "prefixItems", "anyOf", "oneOf", "allOf"}) {
    if (!schema.contains(key)) continue;
    for (Json& inner : schema[key]) visit(inner);
  }
}

/// Spells a schema with the plainest keywords that say the same.
class Simplifier {
 public:
  Simplifier(Json root, const TemplateTraits& traits) : root_(std::move(root)), traits_(traits) {}

  void simplify(Json& schema, size_t depth = 0) {
    if (!schema.is_object()) return;
    const size_t outer = open_.size();
    while ((depth < deepest_reference && expand(schema)) || take_only_alternative(schema)) {
    }
    has_references_ = has_references_ || schema.contains("$ref");
    name_one_type(schema);
    if (schema.contains("default") && !schema["default"].is_string() &&
        (schema.contains("enum") || schema.contains("oneOf"))) {
      schema["default"] = schema["default"].dump();
    }
    for_each_subschema(schema, [&](Json& inner) { simplify(inner, depth + 1); });
    open_.resize(outer);
  }

  bool has_references() const { return has_references_; }

 private:
  static constexpr size_t deepest_reference = 8;

  /// A reference stays if it recurses, or once the copies have grown large.
  bool expand(Json& schema) {
    if (!schema.contains("$ref")) return false;
    const Json* target = nullptr;
    try {
      const auto& reference = schema.at("$ref").get_ref<const std::string&>();
      if (reference.starts_with('#')) target = &root_.at(Json::json_pointer(reference.substr(1)));
    } catch (const Json::exception&) {
      return false;
    }
    if (target == nullptr || !target->is_object() || std::ranges::count(open_, target) > 0 ||
        bytes_left_ == 0)
      return false;
    const size_t bytes = target->dump().size();
    const bool fits = bytes < bytes_left_;
    bytes_left_ -= std::min(bytes, bytes_left_);
    if (!fits) return false;
    open_.push_back(target);
    schema.erase("$ref");
    add_keywords(schema, *target);
    return true;
  }

  static void add_keywords(Json& schema, const Json& more) {
    for (const auto& [key, value] : more.items()) schema.emplace(key, Json(value));
  }

  /// pydantic writes an optional value as `anyOf` that value and null.
  static bool take_only_alternative(Json& schema) {
    const auto is_null = [](const Json& one) {
      return one.is_object() && one.value("type", Json()) == "null";
    };
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      if (!schema.contains(key) || !schema[key].is_array()) continue;
      Json& list = schema[key];
      const size_t nulls = std::count_if(list.begin(), list.end(), is_null);
      const auto only = std::find_if_not(list.begin(), list.end(), is_null);
      if (list.size() != nulls + 1 || !only->is_object()) continue;
      if (only->contains("properties") && schema.contains("properties")) continue;
      const Json keywords = std::move(*only);
      schema.erase(key);
      add_keywords(schema, keywords);
      if (nulls > 0) schema["nullable"] = true;
      return true;
    }
    return false;
  }

  void name_one_type(Json& schema) const {
    if (schema.contains("const") && !schema.contains("enum")) {
      schema["enum"] = Json::array({schema["const"]});
      schema.erase("const");
    }
    if (!schema.contains("type") && schema.contains("properties")) schema["type"] = "object";
    if (!schema.contains("type") && schema.contains("enum")) {
      const Json& values = schema["enum"];
      if (std::all_of(values.begin(), values.end(), std::mem_fn(&Json::is_string)))
        schema["type"] = "string";
    }
    if (!schema.contains("type") || !schema["type"].is_array()) return;
    Json alternatives = Json::array();
    for (const Json& type : schema["type"]) {
      if (type != "null") alternatives.push_back({{"type", type}});
    }
    const bool has_details =
        schema.contains("enum") || schema.contains("items") || schema.contains("properties");
    if (traits_.takes_type_lists && (alternatives.size() != 1 || !has_details)) return;
    if (alternatives.size() < schema["type"].size()) schema["nullable"] = true;
    schema["type"] = alternatives.empty() ? Json("null") : alternatives[0]["type"];
    if (alternatives.size() > 1) schema.emplace("anyOf", std::move(alternatives));
  }

  Json root_;
  const TemplateTraits& traits_;
  std::vector<const Json*> open_;  ///< The definitions that are being expanded.
  size_t bytes_left_ = size_t{32} << 10;
  bool has_references_ = false;
};

/// Finds what a template hides: each word of a copy of the tools gets a numbered tracer, and the
/// prompt is searched for them.
class Tracer {
 public:
  /// `owner` is the original whose description will have to show what is hidden of `schema`.
  void trace(Json& schema, Json* owner) {
    if (!schema.is_object()) return;
    for_each_subschema(schema, [&](Json& inner) { trace(inner, owner); });
    if (schema.contains("description")) add_to(schema["description"], owner);
    if (schema.contains("$ref")) add_to(schema["$ref"], owner);
    if (schema.contains("enum")) {
      for (Json& value : schema["enum"]) add_to(value, owner);
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      if (!schema.contains(key)) continue;
      for (Json& alternative : schema[key]) {
        if (alternative.is_object()) add_to(alternative["description"], owner);
      }
    }
    if (!schema.contains("properties") || !schema["properties"].is_object()) return;
    Json renamed = Json::object();
    for (const auto& [name, inner] : schema["properties"].items())
      renamed[name + next(owner)] = std::move(inner);
    schema["properties"] = std::move(renamed);
  }

  std::set<Json*> owners_of_hidden(std::string_view prompt) {
    for (size_t at = 0; (at = prompt.find(sign, at)) != std::string_view::npos;) {
      at += sign.size();
      const std::string_view digits =
          prompt.substr(at, prompt.find_first_not_of("0123456789", at) - at);
      const size_t number = parse_number<size_t>(digits).value_or(SIZE_MAX);
      if (number < owners_.size()) owners_[number] = nullptr;
    }
    std::erase(owners_, nullptr);
    return {owners_.begin(), owners_.end()};
  }

 private:
  static constexpr std::string_view sign = "\uFDD2";  ///< A noncharacter.

  std::string next(Json* owner) {
    owners_.push_back(owner);
    return fmt::format("{}{};", sign, owners_.size() - 1);
  }

  void add_to(Json& value, Json* owner) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (!text.empty()) value = text + next(owner);
  }

  std::vector<Json*> owners_;  ///< By tracer.
};

void append_description(Json& described, const Json& schema) {
  const std::string note = "JSON Schema: " + schema.dump();
  Json& description = described["description"];
  const std::string old = description.is_string() ? description.get<std::string>() : "";
  description = old.empty() ? note : old + ' ' + note;
}

bool has_parameters(const Json& tool) {
  return tool.contains("function") && tool["function"].contains("parameters") &&
         tool["function"]["parameters"].is_object();
}

void describe_hidden_parts(Json& tools, const ToolRenderer& render) {
  Tracer tracer;
  Json traced = tools;
  std::set<Json*> functions;
  for (size_t i = 0; i < tools.size(); ++i) {
    if (!has_parameters(tools[i])) continue;
    Json& function = tools[i]["function"];
    Json& copy = traced[i]["function"]["parameters"];
    functions.insert(&function);
    Json properties = copy.value("properties", Json::object());
    copy.erase("properties");
    copy.erase("description");  // pydantic repeats the tool's own here.
    tracer.trace(copy, &function);
    for (auto item = properties.begin(); properties.is_object() && item != properties.end();
         ++item) {
      // What a reference needs is at the root.
      const bool has_reference = item->dump().find("\"$ref\":") != std::string::npos;
      tracer.trace(*item,
                   has_reference ? &function : &function["parameters"]["properties"][item.key()]);
    }
    copy["properties"] = std::move(properties);
  }
  const std::set<Json*> owners = tracer.owners_of_hidden(render(traced));
  for (Json* function : functions) {
    Json& parameters = (*function)["parameters"];
    if (owners.contains(function)) {
      append_description(*function, parameters);
    } else if (parameters.contains("properties")) {
      for (Json& property : parameters["properties"]) {
        if (!owners.contains(&property)) continue;
        Json schema = property;
        schema.erase("description");
        append_description(property, schema);
      }
    }
  }
}

}  // namespace

void fit_tools(Json& tools, const TemplateTraits& traits, const ToolRenderer& render) {
  for (Json& tool : tools) {
    if (!traits.shows_whole_schemas && tool.contains("name"))
      tool = {{"type", "function"}, {"function", tool}};
    if (!tool.contains("function") || !tool["function"].is_object()) continue;
    // Some templates fail without these.
    Json& function = tool["function"];
    if (function["description"].is_null()) function["description"] = "";
    Json& parameters = function["parameters"];
    if (parameters.is_null()) parameters = {{"type", "object"}, {"properties", Json::object()}};
    if (traits.shows_whole_schemas || !parameters.is_object()) continue;
    Simplifier simplifier(parameters, traits);
    simplifier.simplify(parameters);
    if (simplifier.has_references()) continue;
    parameters.erase("$defs");
    parameters.erase("definitions");
  }
  if (!traits.shows_whole_schemas) describe_hidden_parts(tools, render);
}

}  // namespace tenon::chat
