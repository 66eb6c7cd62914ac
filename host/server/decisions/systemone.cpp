#include "host/server/decisions/systemone.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/support/utf8.hpp"
#include "host/server/base/json_output.hpp"
#include "host/server/decisions/tool_candidate.hpp"
#include "host/server/jobs/cache_fields.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/media_fields.hpp"

namespace tenon::server::systemone {
namespace {

constexpr size_t max_questions = 64;
constexpr size_t max_detail_characters = 200;

enum class Type : uint8_t { choice, score, noul };
constexpr std::array type_names{"choice", "score", "noul"};

/// What an answer needs of its question.
struct Form {
  std::string id;
  Type type = Type::choice;
  std::vector<std::string> candidate_ids;
};

/// Anything but a string becomes compact JSON.
std::string text_of(const Field& field) {
  return !field ? "" : field.is_string() ? field.string() : field.compact();
}

std::string description_of(const Field& field) {
  const bool is_wrapped = field.is_object() && field.member("description");
  return text_of(is_wrapped ? field.member("description") : field);
}

/// The definition of a candidate whose action is to call a tool, as one line.
std::optional<std::string> tool_of(const Field& field) {
  const bool is_call = field.is_object() && field.member("action").is_object() &&
                       field.member("action").member("tool_name");
  return is_call ? describe_tool(description_of(field)) : std::nullopt;
}

void read_criteria(const Field& criteria, Form& form, Question& question) {
  const auto add = [&](std::string id, const std::string& text, const std::string& otherwise) {
    question.candidates.push_back(tidied(text.empty() ? otherwise : text, true));
    form.candidate_ids.push_back(std::move(id));
  };
  const auto expect_count = [&](size_t count, std::string_view what) {
    if (count >= 2 && count <= Question::labels.size()) return;
    criteria.reject(fmt::format("{} of 2 to {}", what, Question::labels.size()));
  };
  if (form.type == Type::choice) {
    expect_count(criteria.is_object() ? criteria.keys().size() : 0, "an object");
    for (const std::string& id : criteria.keys_in_order()) {
      const Field candidate = criteria.member(id);
      add(id, description_of(candidate), id);
      if (auto tool = tool_of(candidate)) question.candidates.back() = std::move(*tool);
    }
  } else if (form.type == Type::score) {
    expect_count(criteria.is_array() ? criteria.size() : 0, "an array");
    for (size_t level = 0; level < criteria.size(); ++level) {
      add(std::to_string(level), description_of(criteria.item(level)),
          fmt::format("level {}", level));
    }
  } else if (!criteria) {
    add("yes", "", "yes");
    add("no", "", "no");
  } else {
    // These keys are candidates, so an unknown one is not a field that could be ignored.
    for (const std::string_view key : criteria.keys()) {
      const Field side = criteria.member(key);
      if (side && key != "true" && key != "false") side.reject_as_unsupported();
    }
    add("yes", description_of(criteria.member("true")), "yes");
    add("no", description_of(criteria.member("false")), "no");
  }
}

Question read_question(const Field& field, Form& form) {
  Members members(field);
  if (const Field type = members.take("type")) {
    form.type = static_cast<Type>(read_choice(type, {"choice", "score", "noul"}));
  }
  Question question{.instructions = text_of(members.take("instructions"))};
  read_criteria(members.take("criteria"), form, question);
  members.finish();
  return question;
}

std::vector<double> softmax(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  std::vector<double> shares;
  shares.reserve(logits.size());
  for (const float logit : logits) shares.push_back(std::exp(logit - largest));
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  if (!std::isfinite(total))
    throw ApiError(500, "internal_error", "the labels' logits are not finite");
  for (double& share : shares) share /= total;
  return shares;
}

Json answer(const Form& form, std::span<const float> logits) {
  const std::vector<double> shares = softmax(logits);
  const size_t best = std::ranges::max_element(shares) - shares.begin();
  Json probabilities;
  double expected = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    probabilities[form.candidate_ids[i]] = shares[i];
    expected += static_cast<double>(i) * shares[i];
  }
  Json json{{"type", type_names.at(static_cast<size_t>(form.type))}};
  if (form.type == Type::choice) json["choice"] = form.candidate_ids[best];
  if (form.type == Type::score) json["expected_value"] = expected;
  if (form.type == Type::noul) json["noul"] = shares.front();
  json["probabilities"] = std::move(probabilities);
  json["confidence"] = shares[best];
  return json;
}

class DecisionWriter final : public ReplyWriter {
 public:
  explicit DecisionWriter(std::vector<Form> forms) : forms_(std::move(forms)) {}

  std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                    const Usage& usage) override {
    Json answers;
    for (const Form& form : forms_) answers[form.id] = nullptr;
    for (const Event& event : events) {
      const Form& form = forms_[event.choice];
      if (!event.values.empty()) answers[form.id] = answer(form, event.values);
    }
    const std::chrono::duration<double, std::milli> latency =
        std::chrono::steady_clock::now() - start_;
    return to_text({{"model", acceptance.model},
                    {"answers", std::move(answers)},
                    {"usage",
                     {{"input_tokens", usage.prompt_tokens},
                      {"output_tokens", 0},
                      {"latency_ms", latency.count()}}}});
  }

 private:
  std::vector<Form> forms_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::vector<std::shared_ptr<MediaFile>> read_images(const Field& field) {
  if (!field) return {};
  if (!field.is_array() || field.size() > Question::max_images) {
    field.reject(fmt::format("an array of at most {} images", Question::max_images));
  }
  std::vector<std::shared_ptr<MediaFile>> images(field.size());
  for (size_t i = 0; i < images.size(); ++i)
    images[i] = read_media(field.item(i), TENON_MEDIA_IMAGE);
  return images;
}

}  // namespace

Call read_decision(const Field& body) {
  Members members(body);
  members.expect_off("temperature", {});
  Generation generation{.goal = Goal::labels, .input_field = "state"};
  if (const Field model = members.take("model")) generation.model = model.string();
  const auto state = std::make_shared<const std::string>(text_of(members.take("state")));
  const auto images = read_images(members.take("images"));
  const Field questions = members.take("questions");
  if (!questions.is_object() || questions.keys().empty() ||
      questions.keys().size() > max_questions) {
    questions.reject(fmt::format("an object of 1 to {}", max_questions));
  }
  std::vector<Form> forms;
  for (const std::string& id : questions.keys_in_order()) {
    Question question = read_question(questions.member(id), forms.emplace_back(Form{id}));
    question.images = images;
    question.state = state;
    generation.inputs.emplace_back(std::move(question));
  }
  read_cache_fields(members, generation);
  members.finish();
  return {.generation = std::move(generation),
          .writer = std::make_unique<DecisionWriter>(std::move(forms))};
}

Refusal refuse(const ApiError& error) {
  const bool is_bad_request = error.status == 400 || error.code == "model_not_found";
  return {is_bad_request ? 422 : error.status,
          to_text({{"error", error.code},
                   {"detail", utf8::first_characters(error.message, max_detail_characters)}})};
}

}  // namespace tenon::server::systemone
