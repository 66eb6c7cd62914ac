/* Loading a model. */
#ifndef TENON_API_MODEL_H
#define TENON_API_MODEL_H

#include <tenon/api/runtime.h>

typedef int32_t tenon_load_stage;
enum {
  TENON_LOAD_DOWNLOADING = 0,
  TENON_LOAD_PACKING = 1,
  TENON_LOAD_QUANTIZING = 2,  /* In a load, for a repository that lacks the quantization. */
  TENON_LOAD_VERIFYING = 3,   /* Hashing files, for a pin. */
  TENON_LOAD_CALIBRATING = 4, /* Counts tokens. This stage and the next two are since 1.1. */
  TENON_LOAD_MERGING = 5,     /* Counts matrices. */
  TENON_LOAD_CHECKING = 6     /* Counts nothing; see tenon_check_options. */
};

typedef struct tenon_progress {
  size_t size;
  const char* file; /* The file being downloaded. "" while packing, or waiting for the hub. */
  uint64_t done;    /* In bytes, of that file or of all the weights. */
  uint64_t total;
  tenon_load_stage stage;
} tenon_progress;

/* Called on the thread of a long call. Return false to fail that call as CANCELLED. */
typedef bool (*tenon_on_progress)(void* user, const tenon_progress* progress);

typedef struct tenon_load_options {
  size_t size;
  /* May be NULL. Called on the loading thread. Return false to fail the load as CANCELLED. */
  bool (*on_progress)(void* user, const tenon_progress* progress);
  void* user;
  /* For this model alone, over the runtime's: its context, cache, batch and choice of backends. */
  const tenon_setting* settings;
  size_t setting_count;
  /* How many others may be loaded beside it. An unset context leaves room for them. Since 1.1. */
  uint64_t other_models;
} tenon_load_options;

/* [blocks] `name` is a GGUF file, a Hugging Face folder or "owner/repo[:QUANT]". `options` may be
 * NULL. A model without tokenizer files loads, and works on token ids. */
TENON_API tenon_error* tenon_model_load(tenon_runtime* runtime, const char* name,
                                        const tenon_load_options* options, tenon_model** model);

/* [last] Its requests run on. Its memory is returned once they too are released. */
TENON_API void tenon_model_release(tenon_model* model);

enum { TENON_MEDIA_IMAGE = 1, TENON_MEDIA_VIDEO = 2 };

/* The strings last as long as the model's handle. */
typedef struct tenon_model_info {
  size_t size;
  const char* path; /* The file or folder that its name stood for. */
  const char* family;
  const char* kv_type;
  const char* const* backends; /* The devices that run a part of it. */
  size_t backend_count;
  uint64_t weight_bytes; /* As the devices hold them. */
  uint32_t vocabulary;
  uint32_t layers;
  uint32_t context;       /* The most tokens in a prompt and its reply. */
  uint32_t cache_tokens;  /* Reserved for all requests. If unset, it borrows more. */
  uint32_t max_sequences; /* The most requests that run at once. The others wait their turn. */
  uint32_t threads;
  bool has_tokenizer;
  bool has_chat_template;
  const char* const* adapters; /* The names of the LoRA adapters that were loaded with it. */
  size_t adapter_count;
  uint32_t embedding_size; /* 0 unless it is an embedding model, which generates nothing. */
  uint64_t media;          /* The TENON_MEDIA_ kinds that it takes. Since 1.1. */
  bool is_reranker;        /* If so, it only scores documents. Since 1.1. */
} tenon_model_info;

/* [any] Set `info->size` first. */
TENON_API tenon_error* tenon_model_get_info(const tenon_model* model, tenon_model_info* info);

/* [blocks] Checks a model, its adapters and its draft model against the setting `require_pin`, as a
 * load does first. It opens no plugin. Fails if that is not set. */
TENON_API tenon_error* tenon_model_verify(tenon_runtime* runtime, const char* name,
                                          const tenon_load_options* options);

#endif
