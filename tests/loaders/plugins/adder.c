/* A plugin that takes `add` nodes, and has the fault that VARIANT names.
 *
 * ADDER_TRACE   a file that gets a line whenever a process loads the library
 * ADDER_DRIVER  the driver that it reports
 * ADDER_NOISY   makes it write to every descriptor that it might share with the probe
 * ADDER_SLOW    makes each plan take that many milliseconds to compile
 * ADDER_FAULTS  a file with a letter for each device: on opening, `c` crashes, `h` hangs, `m` lacks
 *               memory and `u` is unsupported. ADDER_TRACE then also gets "device-N" for each open
 * The option `devices` is 0, 1, 2 or "endless". The second device adds wrongly if `second` is
 * "broken". */

#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tenon/abi/backend.h>

#define ADDER 1
#define NEWER_MINOR 2
#define WRONG_MAJOR 3
#define NO_ENTRY 4
#define UNRESOLVED_SYMBOL 5
#define MISSING_DEPENDENCY 6
#define CRASH_ON_LOAD 7
#define EXIT_ON_START 8
#define ILLEGAL_INSTRUCTION 9
#define HANG 10
#define WRONG_NUMBERS 11
#define CRASH_ON_EXIT 12

struct tenon_device {
  float factor;
};

struct tenon_plugin {
  uint32_t device_count;
  tenon_device_info info;
  tenon_device devices[2];
};

typedef struct view {
  float* data;
  uint32_t stride;
} view;

/* No two `add` nodes of a model follow each other, so a segment has one. */
struct tenon_plan {
  view a, b, sum;
  uint32_t columns;
  uint32_t rows;
  float factor;
};

void function_of_another_library(void);

static void trace(const char* event) {
  const char* path = getenv("ADDER_TRACE");
  FILE* file = path ? fopen(path, "a") : NULL;
  if (file) {
    fprintf(file, "%s %d\n", event, (int)getpid());
    fclose(file);
  }
}

__attribute__((constructor)) static void on_load(void) {
  trace(TENON_PLUGIN_NAME);
  for (int descriptor = 1; getenv("ADDER_NOISY") && descriptor < 10; ++descriptor) {
    dprintf(descriptor, "pass\n");
  }
  fesetround(FE_TOWARDZERO);
  if (VARIANT == CRASH_ON_LOAD) raise(SIGSEGV);
#if VARIANT == UNRESOLVED_SYMBOL || VARIANT == MISSING_DEPENDENCY
  function_of_another_library();
#endif
}

__attribute__((destructor)) static void on_unload(void) {
  if (VARIANT == CRASH_ON_EXIT) abort();
}

static tenon_code refuse(tenon_code code, const char* text, tenon_message* message) {
  snprintf(message->text, sizeof message->text, "%s", text);
  return code;
}

static tenon_code create(const tenon_host* host, const tenon_option* options, uint32_t count,
                         tenon_plugin** plugin, tenon_message* message) {
  (void)host;
  if (VARIANT == EXIT_ON_START) _exit(0);
  const char* driver = getenv("ADDER_DRIVER");
  tenon_plugin made = {
      .device_count = 1,
      .info = {sizeof made.info, "an adding machine", driver ? driver : "", TENON_DOMAIN_HOST},
      .devices = {{VARIANT == WRONG_NUMBERS ? 1.001F : 1}, {1}}};
  for (const tenon_option* option = options; count > 0; ++option, --count) {
    if (strcmp(option->key, "devices") == 0) {
      const int endless = strcmp(option->value, "endless") == 0;
      made.device_count = endless ? UINT32_MAX : (uint32_t)(option->value[0] - '0');
    } else if (strcmp(option->key, "second") == 0) {
      made.devices[1].factor = strcmp(option->value, "broken") == 0 ? -1 : 1;
    } else {
      return refuse(TENON_CODE_INVALID, "no such option", message);
    }
  }
  if (made.device_count == 0) return refuse(TENON_CODE_NO_DEVICE, "the driver is absent", message);
  *plugin = malloc(sizeof made);
  if (*plugin == NULL) return TENON_CODE_OUT_OF_MEMORY;
  **plugin = made;
  return TENON_CODE_OK;
}

static void destroy(tenon_plugin* plugin) { free(plugin); }

static const tenon_device_info* device_info(const tenon_plugin* plugin, uint32_t index) {
  return index < plugin->device_count ? &plugin->info : NULL;
}

static char fault_of(uint32_t device) {
  const char* path = getenv("ADDER_FAULTS");
  FILE* file = path ? fopen(path, "r") : NULL;
  char faults[2] = {0};
  if (file) {
    trace(device == 0 ? "device-0" : "device-1");
    if (fread(faults, 1, sizeof faults, file) != sizeof faults) abort();
    fclose(file);
  }
  return faults[device];
}

static tenon_code open_device(tenon_plugin* plugin, uint32_t index, tenon_device** device,
                              tenon_message* message) {
  const char fault = fault_of(index);
  if (fault == 'c') raise(SIGSEGV);
  if (fault == 'h') pause();
  if (fault == 'm') return refuse(TENON_CODE_OUT_OF_MEMORY, "it is full", message);
  if (fault == 'u') return refuse(TENON_CODE_UNSUPPORTED, "it is too old", message);
  *device = &plugin->devices[index];
  return TENON_CODE_OK;
}

static void close_device(tenon_device* device) { (void)device; }

static tenon_code supports(tenon_device* device, const tenon_node* node, const tenon_limits* limits,
                           const char** precision, tenon_message* message) {
  (void)device, (void)limits;
  *precision = TENON_PRECISION_F32;
  if (strcmp(node->op, TENON_OP_ADD) == 0) return TENON_CODE_OK;
  return refuse(TENON_CODE_UNSUPPORTED, "it only adds", message);
}

static view view_of(const tenon_segment* segment, const tenon_operand* operand) {
  const tenon_binding* binding = segment->bindings;
  while (binding->value != operand->value) ++binding;
  return (view){(float*)binding->address + operand->first_column, operand->stride};
}

static tenon_code compile(tenon_device* device, const tenon_segment* segment,
                          const tenon_limits* limits, tenon_plan** plan, tenon_message* message) {
  (void)limits;
  const char* delay = getenv("ADDER_SLOW");
  if (delay) usleep(1000 * (unsigned)strtoul(delay, NULL, 10));
  if (segment->node_count != 1) return refuse(TENON_CODE_FAILED, "one node at a time", message);
  const tenon_node* node = segment->nodes[0];
  *plan = malloc(sizeof **plan);
  if (*plan == NULL) return TENON_CODE_OUT_OF_MEMORY;
  **plan = (tenon_plan){view_of(segment, &node->inputs[0]),
                        view_of(segment, &node->inputs[1]),
                        view_of(segment, node->outputs),
                        node->outputs->columns,
                        node->outputs->rows,
                        device->factor};
  return TENON_CODE_OK;
}

static void destroy_plan(tenon_plan* plan) { free(plan); }

static tenon_code create_queue(tenon_device* device, tenon_queue** queue, tenon_message* message) {
  (void)message;
  *queue = (tenon_queue*)device;
  return TENON_CODE_OK;
}

static void destroy_queue(tenon_queue* queue) { (void)queue; }

static tenon_code run(tenon_queue* queue, tenon_plan* plan, const tenon_step* step,
                      tenon_message* message) {
  (void)queue, (void)message;
#if VARIANT == ILLEGAL_INSTRUCTION && defined(__x86_64__)
  __asm__ volatile("ud2");
#elif VARIANT == ILLEGAL_INSTRUCTION
  __asm__ volatile(".word 0");
#elif VARIANT == HANG
  signal(SIGTERM, SIG_IGN);
  for (;;) pause();
#endif
  const size_t rows = plan->rows == TENON_ROWS_ALL ? step->row_count : step->output_count;
  for (size_t row = 0; row < rows; ++row) {
    const float* a = plan->a.data + row * plan->a.stride;
    const float* b = plan->b.data + row * plan->b.stride;
    float* sum = plan->sum.data + row * plan->sum.stride;
    for (size_t i = 0; i < plan->columns; ++i) sum[i] = (a[i] + b[i]) * plan->factor;
  }
  return TENON_CODE_OK;
}

static tenon_code wait_for(tenon_queue* queue, tenon_message* message) {
  (void)queue, (void)message;
  return TENON_CODE_OK;
}

/* In a later minor, each table goes on with calls that this host must leave alone. */
#define TABLE(type, name, ...) \
  static const struct {        \
    type known;                \
    void (*later[2])(void);    \
  } name = {{VARIANT == NEWER_MINOR ? sizeof name : sizeof(type), __VA_ARGS__}, {abort, abort}}

TABLE(tenon_plugin_calls, plugin_calls, create, destroy, device_info);
TABLE(tenon_device_calls, device_calls, open_device, close_device, supports);
TABLE(tenon_plan_calls, plan_calls, compile, NULL, destroy_plan);
TABLE(tenon_queue_calls, queue_calls, create_queue, destroy_queue, run, wait_for, NULL, NULL);
TABLE(tenon_backend, backend, TENON_ABI_MAJOR + (VARIANT == WRONG_MAJOR ? 7 : 0),
      TENON_ABI_MINOR + (VARIANT == NEWER_MINOR ? 7 : 0), TENON_PLUGIN_NAME, TENON_PLUGIN_VERSION,
      &plugin_calls.known, &device_calls.known, &plan_calls.known, &queue_calls.known, NULL, NULL,
      NULL);

#if VARIANT == NO_ENTRY
#define tenon_backend_entry misspelled_entry
#endif
const tenon_backend* tenon_backend_entry(void) { return &backend.known; }
