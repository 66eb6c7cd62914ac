/* Streams a model's reply to one message: tenon-embed-c MODEL MESSAGE [CONFIG_FILE] */
#include <stdio.h>
#include <string.h>

#include <tenon/tenon.h>

static void print_log(void* user, tenon_log_level level, const char* message) {
  (void)user;
  fprintf(stderr, "%s: %s\n", level >= TENON_LOG_WARNING ? "warning" : "note", message);
}

static void print_token(void* user, tenon_request* request, tenon_token token, const char* text,
                        size_t length) {
  FILE* output = user;
  (void)token;
  if (fwrite(text, 1, length, output) != length || fflush(output) != 0) {
    tenon_request_cancel(request);
  }
}

static tenon_error* make_prompt(const tenon_model* model, const char* text, tenon_tokens* prompt) {
  const tenon_chat_message message = {"user", text, strlen(text)};
  const tenon_chat chat = {.size = sizeof chat, .messages = &message, .message_count = 1};
  tenon_tokenizer* tokenizer = NULL;
  tenon_error* error = tenon_model_get_tokenizer(model, &tokenizer);
  if (!error) error = tenon_tokenize_chat(tokenizer, &chat, prompt);
  tenon_tokenizer_release(tokenizer);
  return error;
}

static tenon_error* print_reply(tenon_model* model, tenon_tokens prompt) {
  const tenon_generate_options options = {.size = sizeof options, .max_tokens = 128};
  const tenon_callbacks callbacks = {
      .size = sizeof callbacks, .user = stdout, .on_token = print_token};
  tenon_request* request = NULL;
  tenon_error* error =
      tenon_generate(model, prompt.ids, prompt.count, &options, &callbacks, &request);
  if (!error) error = tenon_request_wait(request, TENON_WAIT_FOREVER, NULL);
  if (!error) putchar('\n');
  tenon_request_release(request);
  return error;
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    fprintf(stderr, "usage: %s MODEL MESSAGE [CONFIG_FILE]\n", argv[0]);
    return 2;
  }
  const tenon_runtime_options options = {.size = sizeof options,
                                         .flags = TENON_RUNTIME_ENVIRONMENT,
                                         .config_file = argc == 4 ? argv[3] : NULL,
                                         .on_log = print_log};
  tenon_runtime* runtime = NULL;
  tenon_model* model = NULL;
  tenon_tokens prompt = {NULL, 0};

  tenon_error* error = tenon_runtime_create(&options, &runtime);
  if (!error) error = tenon_model_load(runtime, argv[1], NULL, &model);
  if (!error) error = make_prompt(model, argv[2], &prompt);
  if (!error) error = print_reply(model, prompt);

  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "error: %s\n", tenon_error_get_message(error));
  tenon_error_release(error);
  tenon_tokens_release(&prompt);
  tenon_model_release(model);
  tenon_runtime_release(runtime);
  return status;
}
