/* From text and chats to tokens, and back. */
#ifndef TENON_API_TEXT_H
#define TENON_API_TEXT_H

#include <tenon/api/model.h>

/* [any] A new handle, which you release. Fails, naming what is missing, if the model has no
 * tokenizer or one of a kind that is not supported. */
TENON_API tenon_error* tenon_model_get_tokenizer(const tenon_model* model,
                                                 tenon_tokenizer** tokenizer);

/* [blocks] As tenon_model_load, but needs no plugin and no weights. */
TENON_API tenon_error* tenon_tokenizer_load(tenon_runtime* runtime, const char* name,
                                            const tenon_load_options* options,
                                            tenon_tokenizer** tokenizer);
/* [last] */
TENON_API void tenon_tokenizer_release(tenon_tokenizer* tokenizer);

enum { TENON_TOKENIZE_NO_SPECIAL = 1 /* Add no BOS or EOS. */ };

/* [any] The text of a control token becomes that token. Invalid UTF-8 is read as U+FFFD. */
TENON_API tenon_error* tenon_tokenize(const tenon_tokenizer* tokenizer, const char* text,
                                      size_t length, uint64_t flags, tenon_tokens* tokens);

/* [any] Gives valid UTF-8. Control tokens, and ids past the tokenizer's last, give no text. */
TENON_API tenon_error* tenon_detokenize(const tenon_tokenizer* tokenizer, const tenon_token* ids,
                                        size_t count, tenon_string* text);

/* [any] The bytes that one token stands for, which need not be whole characters. A control token
 * gives its name, and an id past the tokenizer's last gives none. */
TENON_API tenon_error* tenon_token_bytes(const tenon_tokenizer* tokenizer, tenon_token id,
                                         tenon_string* bytes);

/* [any] The Jinja source of the model's chat template, or "" if it has none. Since API 1.1. */
TENON_API tenon_error* tenon_tokenizer_get_chat_template(const tenon_tokenizer* tokenizer,
                                                         tenon_string* source);

typedef struct tenon_chat_message {
  const char* role;
  const char* content;
  size_t content_length;
} tenon_chat_message;

enum {
  TENON_CHAT_NO_REPLY_PROMPT = 1, /* Do not open the assistant's turn at the end. */
  TENON_CHAT_OPEN_ANSWER = 2, /* Close any reasoning that the template opens: the answer is next. */
  TENON_CHAT_AS_GIVEN = 4,    /* Do not fit the chat to what the template can write. */
  TENON_CHAT_CONTINUE = 8     /* End inside the last message, the assistant's. Since 1.1. */
};

typedef struct tenon_chat {
  size_t size;
  uint64_t flags; /* TENON_CHAT_*. */
  const tenon_chat_message* messages;
  size_t message_count;
  const char* messages_json;  /* In place of `messages`: an array of objects with a "role". */
  const char* tools_json;     /* May be NULL. An array of objects. */
  const char* variables_json; /* May be NULL. For the template: {"enable_thinking": false}. */
} tenon_chat;

/* [any] The prompt that the model's own template makes. Nothing is added to what the template
 * writes, so BOS is never doubled, and the text of a message never becomes a control token.
 * Tools, calls and results are in OpenAI's shape. The chat is fitted to the template, so that
 * results follow their calls and no text is refused or dropped. */
TENON_API tenon_error* tenon_tokenize_chat(const tenon_tokenizer* tokenizer, const tenon_chat* chat,
                                           tenon_tokens* prompt);

#endif
