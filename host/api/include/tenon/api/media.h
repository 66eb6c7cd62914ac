/* Chats with images and videos. Since API 1.1. */
#ifndef TENON_API_MEDIA_H
#define TENON_API_MEDIA_H

#include <tenon/api/generate.h>
#include <tenon/api/text.h>

typedef struct tenon_media tenon_media;
typedef struct tenon_prompt tenon_prompt;

/* [blocks] Checks and copies the bytes of a file: for TENON_MEDIA_IMAGE a JPEG, PNG or WebP, and
 * for TENON_MEDIA_VIDEO whatever the program ffmpeg reads. `name` is what errors call it. Fails,
 * saying why, if the model takes no media of that kind. */
TENON_API tenon_error* tenon_media_create(const tenon_model* model, uint64_t kind,
                                          const void* bytes, size_t size, const char* name,
                                          tenon_media** media);

/* [last] The prompts that have it keep it. */
TENON_API void tenon_media_release(tenon_media* media);

/* [blocks] As tenon_tokenize_chat, for one model. In `messages_json`, a message's content may be a
 * list with parts {"type": "image"} and {"type": "video"}, which stand for `media`, in order.
 * Without media it does not block. */
TENON_API tenon_error* tenon_prompt_create(const tenon_model* model, const tenon_chat* chat,
                                           const tenon_media* const* media, size_t media_count,
                                           tenon_prompt** prompt);

/* [last] Its requests run on. */
TENON_API void tenon_prompt_release(tenon_prompt* prompt);

/* [any] Its ids last as long as its handle. They have a placeholder for each token of an image, and
 * so serve for counting and for reading, but are no prompt by themselves. */
TENON_API tenon_error* tenon_prompt_get_ids(const tenon_prompt* prompt, const tenon_token** ids,
                                            size_t* count);

/* [any] As tenon_generate, with the model that the prompt was made for. */
TENON_API tenon_error* tenon_generate_prompt(tenon_model* model, const tenon_prompt* prompt,
                                             const tenon_generate_options* options,
                                             const tenon_callbacks* callbacks,
                                             tenon_request** request);

#endif
