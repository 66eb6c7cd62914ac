/* Reply formats: reasoning, tool calls and JSON. */
#ifndef TENON_API_REPLY_H
#define TENON_API_REPLY_H

#include <tenon/api/base.h>

typedef int32_t tenon_tool_choice;
enum { TENON_TOOLS_AUTO = 0, TENON_TOOLS_NONE = 1, TENON_TOOLS_REQUIRED = 2 };

enum {
  TENON_REPLY_LENIENT = 1,     /* A keyword of `json_schema` that cannot be enforced is no error. */
  TENON_REPLY_SINGLE_CALL = 2, /* At most one tool is called. */
  TENON_REPLY_NO_REASONING = 4, /* Also tell the template: {"enable_thinking": false}. */
  TENON_REPLY_NOT_CHAT = 8,     /* It continues a text, and has none of a chat's markers. */
  TENON_REPLY_CONTINUES = 16    /* Its prompt was made with TENON_CHAT_CONTINUE. Since 1.1. */
};

typedef struct tenon_reply_options {
  size_t size;
  uint64_t flags;          /* TENON_REPLY_*. */
  const char* json_schema; /* May be NULL. The reply's text satisfies it. */
  const char* tools_json;  /* May be NULL. Those of the chat. Each call satisfies its schema. */
  const char* tool_name;   /* May be NULL. The only one that may be called. */
  tenon_tool_choice tool_choice;
  const char* const* allowed_tools; /* If there are any, only these may be called. Since 1.1. */
  size_t allowed_tool_count;
} tenon_reply_options;

/* [any] Compiles what replies may hold, for any number of one model's requests. `options` may be
 * NULL: the format then only tells reasoning from text. */
TENON_API tenon_error* tenon_reply_format_create(const tenon_model* model,
                                                 const tenon_reply_options* options,
                                                 tenon_reply_format** format);

/* [any] The keywords that a reply may break, because their schema was lenient or their tool not
 * "strict", with commas between them. Usually "". It lasts as long as the handle. */
TENON_API const char* tenon_reply_format_get_unenforced(const tenon_reply_format* format);

/* [last] */
TENON_API void tenon_reply_format_release(tenon_reply_format* format);

typedef int32_t tenon_part_kind;
enum {
  TENON_PART_TEXT = 0,
  TENON_PART_REASONING = 1,
  TENON_PART_CALL = 2,     /* Begins a call, with its tool's whole name. */
  TENON_PART_ARGUMENTS = 3 /* Of the latest call. Joined, they are a JSON object. */
};

#endif
