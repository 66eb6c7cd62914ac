/* What a model takes and does: memory, counts, placement and speed. */
#ifndef TENON_API_REPORTS_H
#define TENON_API_REPORTS_H

#include <tenon/api/model.h>

/* Bytes of memory, on one device or on all. */
typedef struct tenon_memory {
  size_t size;
  uint64_t weight_bytes;
  uint64_t cache_bytes;       /* Of the pages that have been used so far. */
  uint64_t cache_limit_bytes; /* What the cache has reserved, or borrowed beyond that. */
  uint64_t scratch_bytes;     /* The most that a step works in. */
} tenon_memory;

enum { TENON_ALL_DEVICES = -1 };

/* [any] `device` is an index into the info's `backends`, or ALL_DEVICES, which counts a draft model
 * too. Set `memory->size` first. */
TENON_API tenon_error* tenon_model_get_memory(const tenon_model* model, int32_t device,
                                              tenon_memory* memory);

/* What a model would take, on all its devices together. */
typedef struct tenon_estimate {
  size_t size;
  uint64_t weight_bytes;
  uint64_t cache_limit_bytes;
  uint64_t scratch_bytes;   /* A guess. */
  uint64_t host_peak_bytes; /* In the host's own memory, while generating with a full cache. */
  uint32_t context;         /* That it would be loaded with. */
  uint64_t reserved_bytes;  /* What it would reserve in the runtime's account. Since 1.1. */
  uint64_t encoder_bytes;   /* A guess of what its first image would add to those. Since 1.1. */
} tenon_estimate;

/* [blocks] Plans a load, and reads no weights. It downloads as a load does. Set `estimate->size`
 * first. */
TENON_API tenon_error* tenon_model_estimate(tenon_runtime* runtime, const char* name,
                                            const tenon_load_options* options,
                                            tenon_estimate* estimate);

typedef struct tenon_model_stats {
  size_t size;
  uint32_t waiting_requests; /* Not started yet, or set aside until there are pages for them. */
  uint32_t running_requests;
  uint64_t held_pages;   /* By running requests. These three add up to the cache's size. */
  uint64_t cached_pages; /* Kept for later prompts that start alike, until they are needed. */
  uint64_t free_pages;

  /* Since the model was loaded. */
  uint64_t prompt_tokens; /* Of the requests that have started. */
  uint64_t cached_tokens; /* Of those, the ones that were not computed again. */
  uint64_t generated_tokens;
  uint64_t preemptions;
  uint64_t steps;
  uint64_t drafted_tokens;  /* Guessed ahead, by speculation. */
  uint64_t accepted_tokens; /* Of those, the right ones. */
  uint64_t encoded_images;  /* By the vision encoder. A video counts by its frames. Since 1.1. */
  uint64_t encoder_bytes;   /* What it takes on all devices; 0 until it is loaded. Since 1.1. */
} tenon_model_stats;

/* [any] As of the last step, which it does not wait for. Set `stats->size` first. */
TENON_API tenon_error* tenon_model_get_stats(const tenon_model* model, tenon_model_stats* stats);

typedef int32_t tenon_report_form;
enum { TENON_REPORT_TEXT = 0, TENON_REPORT_JSON = 1 };

/* [any] Where each op runs and why, each refusal, each copy, and the memory on each device. */
TENON_API tenon_error* tenon_model_explain(const tenon_model* model, tenon_report_form form,
                                           tenon_string* report);

/* [any] Counts the time and work of each op, from the next step on. Another call starts over. */
TENON_API tenon_error* tenon_model_start_profile(tenon_model* model);

/* [any] Ends that, and reports the steps that have finished. */
TENON_API tenon_error* tenon_model_stop_profile(tenon_model* model, tenon_string* json);

/* [blocks] How fast one of the model's `backends` reads its own memory; 0 if it cannot tell. */
TENON_API tenon_error* tenon_model_measure_bandwidth(const tenon_model* model, int32_t device,
                                                     double* bytes_per_s);

/* The most that a runtime's threads can do on this machine. */
typedef struct tenon_ceilings {
  size_t size;
  double bytes_per_s; /* Read from memory. */
  double int8_multiply_adds_per_s;
  double f32_multiply_adds_per_s;
} tenon_ceilings;

/* [blocks] Holds up the runtime's models for a second or two. Set `ceilings->size` first. */
TENON_API tenon_error* tenon_runtime_measure_ceilings(tenon_runtime* runtime,
                                                      tenon_ceilings* ceilings);

#endif
