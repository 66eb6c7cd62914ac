#include "host/server/jobs/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::Labels;

const Histogram::BucketBoundaries wait_buckets{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,
                                               2.5,  5,     10,   30,  60,   120, 300};
const Histogram::BucketBoundaries rate_buckets{1,  2,  5,   10,  15,  20,  30,
                                               50, 75, 100, 200, 500, 1000};

/// Figures that are kept elsewhere, and read at each scrape.
class Snapshot {
 public:
  explicit Snapshot(const Services& services) {
    gauge("tenon_connections", "Open connections", {}, services.connections);
    gauge("tenon_queue_depth", "Places taken in the queue", {}, services.jobs.queue_depth());
    gauge("tenon_request_memory_bytes", "Bodies, prompts, grammars and unsent replies", {},
          services.runtime.memory().request_bytes);
    counter("tenon_log_dropped_lines_total", "Lines that the log's reader was too slow for", {},
            services.log.dropped_lines());
    for (const ModelSlot& slot : services.models.slots()) {
      add_totals(slot);
      if (slot.model) add_state(slot.id, *slot.model);
    }
  }

  std::vector<prometheus::MetricFamily> collect() const { return registry_.Collect(); }

 private:
  void add_totals(const ModelSlot& slot) {
    const Labels model{{"model", slot.id}};
    const TokenTotals totals = slot.totals();
    gauge("tenon_model_loaded", "Whether the model is ready", model, slot.model ? 1 : 0);
    counter("tenon_prompt_tokens_total", "Tokens of prompts", model, totals.prompt);
    counter("tenon_cached_tokens_total", "Tokens of prompts that were not computed again", model,
            totals.cached);
    counter("tenon_generated_tokens_total", "Tokens of replies", model, totals.generated);
    counter("tenon_preemptions_total", "Sequences set aside for want of pages", model,
            totals.preemptions);
    counter("tenon_draft_tokens_total", "Tokens that speculation guessed", model, totals.drafted);
    counter("tenon_accepted_draft_tokens_total", "Guessed tokens that were right", model,
            totals.accepted);
    counter("tenon_encoded_images_total", "Images and frames that the vision encoder computed",
            model, totals.encoded_images);
  }

  void add_state(const std::string& id, const ServedModel& served) {
    const tenon_model_stats stats = served.model.stats();
    for (const auto& [state, count] :
         {std::pair{"running", stats.running_requests}, {"waiting", stats.waiting_requests}}) {
      gauge("tenon_sequences", "Sequences in the engine", {{"model", id}, {"state", state}}, count);
    }
    for (const auto& [state, count] : {std::pair{"held", stats.held_pages},
                                       {"cached", stats.cached_pages},
                                       {"free", stats.free_pages}}) {
      gauge("tenon_cache_pages", "Pages of the KV cache", {{"model", id}, {"state", state}}, count);
    }
    for (size_t device = 0; device < served.info.backend_count; ++device) {
      const tenon_memory memory = served.model.memory(static_cast<int32_t>(device));
      for (const auto& [kind, bytes] : {std::pair{"weights", memory.weight_bytes},
                                        {"cache", memory.cache_bytes},
                                        {"scratch", memory.scratch_bytes}}) {
        gauge("tenon_memory_bytes", "Memory in use on a device",
              {{"model", id}, {"device", served.info.backends[device]}, {"kind", kind}}, bytes);
      }
    }
  }

  void gauge(const char* name, const char* help, const Labels& labels, uint64_t value) {
    BuildGauge().Name(name).Help(help).Register(registry_).Add(labels).Set(value);
  }

  void counter(const char* name, const char* help, const Labels& labels, uint64_t value) {
    BuildCounter().Name(name).Help(help).Register(registry_).Add(labels).Increment(value);
  }

  prometheus::Registry registry_;
};

}  // namespace

struct Metrics::Families {
  prometheus::Registry registry;
  Family<prometheus::Counter>& requests =
      BuildCounter().Name("tenon_requests_total").Help("Requests that ended").Register(registry);
  Family<Histogram>& first_token = BuildHistogram()
                                       .Name("tenon_time_to_first_token_seconds")
                                       .Help("From a request's body to its first token")
                                       .Register(registry);
  Family<Histogram>& decode_rate = BuildHistogram()
                                       .Name("tenon_decode_tokens_per_second")
                                       .Help("The rate of each reply, after its first token")
                                       .Register(registry);
};

Metrics::Metrics(const ModelPool& models) : families_(std::make_unique<Families>()) {
  for (const ModelSlot& slot : models.slots()) {
    families_->first_token.Add({{"model", slot.id}}, wait_buckets);
    families_->decode_rate.Add({{"model", slot.id}}, rate_buckets);
  }
}

Metrics::~Metrics() = default;

void Metrics::count_request(std::string_view route, int status) {
  families_->requests.Add({{"route", std::string(route)}, {"status", std::to_string(status)}})
      .Increment();
}

void Metrics::observe_first_token(const std::string& model, Seconds wait) {
  families_->first_token.Add({{"model", model}}, wait_buckets).Observe(wait.count());
  speeds_[model].first_token_seconds = wait.count();
}

void Metrics::observe_decode_rate(const std::string& model, double tokens_per_second) {
  families_->decode_rate.Add({{"model", model}}, rate_buckets).Observe(tokens_per_second);
  speeds_[model].tokens_per_second = tokens_per_second;
}

Speed Metrics::speed(const std::string& model) const {
  const auto found = speeds_.find(model);
  return found != speeds_.end() ? found->second : Speed{};
}

std::string Metrics::expose(const Services& services) const {
  const prometheus::TextSerializer text;
  return text.Serialize(families_->registry.Collect()) +
         text.Serialize(Snapshot(services).collect());
}

}  // namespace tenon::server
