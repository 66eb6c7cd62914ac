#include "host/server/rerank/rerank.hpp"

#include <algorithm>
#include <utility>

#include "host/common/random.hpp"
#include "host/server/jobs/cache_fields.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/pooled_results.hpp"

namespace tenon::server::rerank {
namespace {

constexpr size_t max_documents = 2048;

class RankingWriter final : public ReplyWriter {
 public:
  /// `documents` are those to send back, as JSON, and may be none.
  RankingWriter(size_t top_n, std::vector<std::string> documents)
      : top_n_(top_n), documents_(std::move(documents)) {}

  std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                    const Usage& usage) override {
    const PooledResults by_input = pooled_results(events);
    std::vector<std::pair<float, uint32_t>> ranking;  // Of equal scores, the earlier comes first.
    for (const auto& [index, event] : by_input) ranking.emplace_back(-event->values.front(), index);
    std::ranges::sort(ranking);
    ranking.resize(std::min(ranking.size(), top_n_));

    std::vector<std::string> results;
    results.reserve(ranking.size());
    for (const auto& [negated, index] : ranking) {
      results.push_back(
          fmt::format(R"({{"index":{},"relevance_score":{}{}}})", index, -negated,
                      documents_.empty() ? "" : R"(,"document":)" + documents_[index]));
    }
    return fmt::format(R"({{"id":{0},"model":{1},"results":[{2}],)"
                       R"("usage":{{"prompt_tokens":{3},"total_tokens":{3}}},)"
                       R"("meta":{{"tokens":{{"input_tokens":{3}}}}}{4}}})",
                       quote(random_id("rerank-")), quote(acceptance.model),
                       fmt::join(results, ","), usage.prompt_tokens, truncated_member(by_input));
  }

 private:
  size_t top_n_;
  std::vector<std::string> documents_;
};

/// The other members of an object are the client's own, and are only sent back.
std::string read_document(const Field& document) {
  if (document.is_string()) return document.string();
  if (!document.is_object()) document.reject("a string, or an object with a text");
  if (const Field image = document.member("image")) image.reject_as_unsupported();
  return document.member("text").string();
}

}  // namespace

Call read_ranking(const Field& body) {
  Members members(body);
  Generation generation{.goal = Goal::relevance, .input_field = "documents"};
  if (const Field model = members.take("model")) generation.model = model.string();
  for (const char* name : {"truncation", "truncate"}) {
    if (const Field truncate = members.take(name)) generation.truncates = truncate.flag();
  }
  if (const Field name = members.take("prompt_name")) generation.prompt_name = name.string();
  const auto query = std::make_shared<const std::string>(members.take("query").string());
  const auto read_limit = [&](std::string_view key, size_t otherwise) -> size_t {
    const Field limit = members.take(key);
    return limit ? limit.integer(1, INT64_MAX) : otherwise;
  };
  const size_t top_n = read_limit("top_n", max_documents);
  const size_t max_tokens = read_limit("max_tokens_per_doc", 0);
  const bool returns_documents = members.take("return_documents").flag();

  const Field documents = members.take("documents");
  if (!documents.is_array() || documents.size() == 0 || documents.size() > max_documents) {
    documents.reject(fmt::format("an array of 1 to {} documents", max_documents));
  }
  std::vector<std::string> returned;
  for (size_t index = 0; index < documents.size(); ++index) {
    const Field document = documents.item(index);
    std::string text = read_document(document);
    if (returns_documents) {
      returned.push_back(document.is_object() ? document.compact()
                                              : fmt::format(R"({{"text":{}}})", quote(text)));
    }
    generation.inputs.emplace_back(Candidate{query, std::move(text), max_tokens});
  }
  read_cache_fields(members, generation);
  members.expect_off("rank_fields", {"[]", R"(["text"])"});
  members.expect_off("max_chunks_per_doc", {"1"});
  members.expect_off("instruction", {R"("")"});
  members.expect_off("return_embeddings", {"false"});
  members.ignore_hints({"priority"});
  members.finish();
  return {.generation = std::move(generation),
          .writer = std::make_unique<RankingWriter>(top_n, std::move(returned))};
}

}  // namespace tenon::server::rerank
