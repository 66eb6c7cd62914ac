#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <openssl/evp.h>

#include "host/server/jobs/cache_fields.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/pooled_results.hpp"
#include "host/server/jobs/unsupported_fields.hpp"
#include "host/server/openai/requests.hpp"

namespace tenon::server::openai {
namespace {

constexpr size_t max_inputs = 2048;

/// Models that were trained for it stay useful when cut, at a length of 1 again.
std::vector<float> shortened(std::vector<float> vector, size_t size) {
  vector.resize(size);
  const double length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (float& value : vector) value = length > 0 ? static_cast<float>(value / length) : 0;
  return vector;
}

std::string base64(std::span<const float> vector) {
  std::vector<unsigned char> text((vector.size_bytes() + 2) / 3 * 4 + 1);
  EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(vector.data()),
                  static_cast<int>(vector.size_bytes()));
  return '"' + std::string(text.begin(), text.end() - 1) + '"';
}

class EmbeddingWriter final : public ReplyWriter {
 public:
  EmbeddingWriter(bool is_base64, size_t dimensions)
      : is_base64_(is_base64), dimensions_(dimensions) {}

  std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                    const Usage& usage) override {
    const PooledResults by_input = pooled_results(events);
    std::string text = R"({"object":"list","data":[)";
    for (const auto& [index, event] : by_input) {
      const std::vector<float> vector =
          dimensions_ > 0 ? shortened(event->values, dimensions_) : event->values;
      text += fmt::format(
          R"({}{{"object":"embedding","index":{},"embedding":{}}})", index > 0 ? "," : "", index,
          is_base64_ ? base64(vector) : fmt::format("[{}]", fmt::join(vector, ",")));
    }
    text += fmt::format(R"(],"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}{2}}})",
                        quote(acceptance.model), usage.prompt_tokens, truncated_member(by_input));
    return text;
  }

 private:
  bool is_base64_;
  size_t dimensions_;
};

}  // namespace

Call read_embedding(const Field& body) {
  Members members(body);
  Generation generation{.goal = Goal::embedding,
                        .inputs = read_prompts(members.take("input"), max_inputs),
                        .input_field = "input"};
  if (const Field model = members.take("model")) generation.model = model.string();
  if (const Field size = members.take("dimensions"))
    generation.dimensions = size.integer(1, INT32_MAX);
  for (const char* name : {"truncation", "truncate"}) {
    if (const Field truncate = members.take(name)) generation.truncates = truncate.flag();
  }
  if (const Field name = members.take("prompt_name")) generation.prompt_name = name.string();
  const Field encoding = members.take("encoding_format");
  auto writer = std::make_unique<EmbeddingWriter>(
      encoding && read_choice(encoding, {"float", "base64"}) == 1, generation.dimensions);
  read_cache_fields(members, generation);
  refuse_unsupported_pooling(members);
  members.finish();
  return {.generation = std::move(generation), .writer = std::move(writer)};
}

}  // namespace tenon::server::openai
