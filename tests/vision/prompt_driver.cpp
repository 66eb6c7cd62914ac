// Runs chats with media through libtenon, for the Python tests. It reads a job as JSON:
//
//   {"model": PATH, "settings": {KEY: VALUE}, "rounds": [[REQUEST, ...], ...]}
//   REQUEST: {"messages": [...], "media": [[KIND, PATH], ...], "tokens": N, "logits": PATH}
//
// A round's requests run together. With "logits", those of the whole prompt are written there.

#include <deque>
#include <fstream>
#include <iostream>
#include <iterator>

#include <nlohmann/json.hpp>

#include <tenon/tenon.hpp>

namespace {

namespace api = tenon::api;
using nlohmann::json;

api::Prompt make_prompt(const api::Model& model, const json& request) {
  std::vector<api::Media> media;
  std::vector<const tenon_media*> handles;
  for (const json& entry : request.at("media")) {
    const std::string path = entry.at(1);
    std::ifstream file(path, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const uint64_t kind = entry.at(0) == "video" ? TENON_MEDIA_VIDEO : TENON_MEDIA_IMAGE;
    handles.push_back(media.emplace_back(model.media(kind, bytes, path)).get());
  }
  return model.prompt(request.at("messages").dump(), handles);
}

class Run {
 public:
  Run(const api::Model& model, const json& request)
      : prompt_(make_prompt(model, request)), logits_(request.value("logits", "")) {
    options_.max_tokens = request.value("tokens", 1);
    options_.sampling = model.sampling();
    options_.sampling->temperature = 0;
  }

  void start(const api::Model& model) {
    api::Callbacks callbacks;
    callbacks.on_logprobs = [this](const tenon_logprobs& given) {
      report_["tokens"].push_back(given.chosen.token);
      for (const tenon_logprob& one : std::span(given.top, given.top_count)) {
        report_["logprobs"].push_back(one.logprob);
      }
      return true;
    };
    if (logits_.is_open()) {
      callbacks.on_logits = [this](uint32_t /*position*/, std::span<const float> row) {
        logits_.write(reinterpret_cast<const char*>(row.data()),
                      static_cast<std::streamsize>(row.size_bytes()));
        return true;
      };
    }
    request_ = model.generate(prompt_, options_, std::move(callbacks));
  }

  json finish() {
    const uint64_t cached = request_.wait().cached_tokens;
    report_["cached_tokens"] = cached;
    report_["ids"] = prompt_.ids();
    return report_;
  }

 private:
  api::Prompt prompt_;
  api::GenerateOptions options_{.ignore_end = true, .top_logprobs = 20};
  std::ofstream logits_;
  json report_;
  api::Request request_;
};

json run(const json& job) {
  api::RuntimeOptions options{.use_environment = true};
  for (const auto& [key, value] : job.at("settings").items()) {
    options.settings.push_back({key, value.get<std::string>()});
  }
  const api::Runtime runtime(options);
  const api::Model model = runtime.load_model(job.at("model"));
  json rounds = json::array();
  for (const json& requests : job.at("rounds")) {
    std::deque<Run> runs;
    for (const json& request : requests) runs.emplace_back(model, request);
    for (Run& one : runs) one.start(model);
    json& round = rounds.emplace_back();
    for (Run& one : runs) round["replies"].push_back(one.finish());
    round["encoded_images"] = model.stats().encoded_images;
    round["preemptions"] = model.stats().preemptions;
  }
  return rounds;
}

}  // namespace

int main() {
  try {
    std::cout << run(json::parse(std::cin));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
