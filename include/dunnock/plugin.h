/* The interface between Dunnock and a plug-in, which adds backends and operators. docs/plugins.md is its guide.
 *
 * A plug-in is a shared library that exports one dnk_plugin named `dnk_plugin_table`, and links nothing of Dunnock's.
 * Nothing may throw across this interface. A function that can fail returns a dnk_fault.
 */
#pragma once

#include "dunnock/c_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: C has its own conventions. */

/* It changes when an old plug-in would no longer work. Otherwise the tables only grow at their ends. */
#define DNK_PLUGIN_VERSION 1

/* Null, or a message that stays valid until the same side's next call on this thread. */
typedef const char* dnk_fault;

typedef struct dnk_text {
  const char* data;
  size_t size;
} dnk_text;

/* ---- The graph. Its views are valid during the call that they were given to. ---- */

typedef struct dnk_node dnk_node;
typedef struct dnk_attributes dnk_attributes;

typedef struct dnk_value {
  const dnk_node* producer;
  size_t output;
} dnk_value;

typedef struct dnk_node_info {
  dnk_text op;
  dnk_text name; /* In the model's file. It is the user's text, and may be empty. */
  const dnk_attributes* attributes;
  size_t input_count;
  size_t output_count;
} dnk_node_info;

typedef struct dnk_value_info {
  dnk_type type;
  int is_constant;
  size_t reader_count; /* An output of the graph is a reader too, with the op "output". */
} dnk_value_info;

/* In topological order. */
typedef struct dnk_nodes {
  const dnk_node* const* nodes;
  size_t count;
} dnk_nodes;

/* ---- A backend's answer to an offer. ---- */

typedef struct dnk_answer dnk_answer;

typedef struct dnk_input {
  dnk_value value;
  /* Null, or for a constant, the name of a form that `prepare` gives it. Kernels share forms of equal names. */
  const char* form;
  int64_t form_bytes;
} dnk_input;

/* One kernel in place of some nodes. A node that changes its inputs stands alone, and keeps them in order. */
typedef struct dnk_claim {
  dnk_nodes nodes;
  const dnk_input* inputs; /* All that the nodes read from outside. Constants may be left out. */
  size_t input_count;
  const dnk_value* outputs; /* At least those results that are read outside. */
  size_t output_count;
  void* kernel; /* Dunnock owns it from here on, even if the claim is rejected. */
  const char* name;
  int64_t scratch_bytes; /* If not 0, the kernel gets this much as one more output. */
} dnk_claim;

typedef struct dnk_host {
  size_t size;
  void (*describe_node)(const dnk_node* node, dnk_node_info* info);
  dnk_value (*input)(const dnk_node* node, size_t index);
  void (*describe_value)(dnk_value value, dnk_value_info* info);
  const dnk_node* (*reader)(dnk_value value, size_t index);
  dnk_fault (*read_constant)(dnk_value value, void* elements);

  /* Each copies up to `room` entries, and returns how many there are: 0 if there is no such attribute. */
  size_t (*integers)(const dnk_attributes* attributes, const char* name, int64_t* entries, size_t room);
  size_t (*reals)(const dnk_attributes* attributes, const char* name, double* entries, size_t room);
  size_t (*text)(const dnk_attributes* attributes, const char* name, char* entries, size_t room);

  /* Each offered node goes to exactly one of these. The readers of a dropped node take its first input. */
  void (*claim)(dnk_answer* answer, const dnk_claim* claim);
  void (*drop)(dnk_answer* answer, const dnk_node* node);
  void (*decline)(dnk_answer* answer, const dnk_node* node, const char* reason);
} dnk_host;

/* ---- Memory. ---- */

/* In the kind "host", `buffer` is a plain pointer and the offset is 0. */
typedef struct dnk_address {
  void* buffer;
  int64_t offset;
} dnk_address;

enum { DNK_HANDLE_POINTER = 1, DNK_HANDLE_DMA_BUF = 2 };

/* Memory on its way from one kind to another. "host" exports and imports pointers. */
typedef struct dnk_handle {
  uint32_t type;
  int fd;
  void* pointer;
  int64_t offset; /* Into the file. */
} dnk_handle;

/* One kind of memory. The functions that take a queue have done their work when they return, after all before it. */
typedef struct dnk_memory {
  const char* name;
  uint32_t exports; /* Sets of DNK_HANDLE bits. */
  uint32_t imports;
  dnk_fault (*allocate)(void* backend, int64_t bytes, void** buffer);
  void (*release)(void* backend, void* buffer);
  /* A kind is mappable if it has these two. Inputs, outputs, constants and copies need such a kind. */
  dnk_fault (*read)(void* queue, dnk_address from, void* to, int64_t bytes);
  dnk_fault (*write)(void* queue, dnk_address to, const void* from, int64_t bytes);
  /* Nothing writes to the buffer until the export ends. */
  dnk_fault (*start_export)(void* queue, dnk_address from, int64_t bytes, dnk_handle* handle);
  void (*end_export)(void* queue, dnk_address from, const dnk_handle* handle);
  /* The end of an import shows what kernels wrote to the memory's owner, and releases the buffer. */
  dnk_fault (*start_import)(void* queue, const dnk_handle* handle, int64_t bytes, int is_written, void** buffer);
  dnk_fault (*end_import)(void* queue, void* buffer, int64_t bytes, int is_written);
  /* Optional. Checks a buffer that a caller binds. */
  dnk_fault (*check)(void* backend, dnk_address address, int64_t bytes);
} dnk_memory;

/* ---- Backends. ---- */

typedef struct dnk_option {
  const char* key; /* Without the backend's name. */
  const char* value;
} dnk_option;

typedef struct dnk_settings {
  int32_t threads;
  dnk_dtype precision;
  const char* cache_dir; /* Empty if there is none. */
  const dnk_option* options;
  size_t option_count;
} dnk_settings;

/* What it points to lives as long as the backend. */
typedef struct dnk_backend_info {
  const char* description;
  const dnk_memory* kinds; /* Those that it brings. */
  size_t kind_count;
  const char* const* accepted; /* The kinds that its kernels take, the best first. With none, that is "host". */
  size_t accepted_count;
  double crossing_seconds; /* What one tensor costs to come or go, apart from its size. */
  int is_unavailable;      /* Set if `open` fails because this machine lacks the device. */
} dnk_backend_info;

typedef struct dnk_argument {
  dnk_address address;
  size_t kind; /* Its position among the accepted ones. */
} dnk_argument;

typedef struct dnk_backend {
  size_t size;
  const char* name;
  /* Refuses options that it does not know. */
  dnk_fault (*open)(const dnk_settings* settings, dnk_backend_info* info, void** backend);
  void (*close)(void* backend);

  /* Says why it cannot run the node. A composite that it refuses is offered in parts, if it can run those. */
  dnk_fault (*refuse)(void* backend, const dnk_node* node);
  /* Answers for each node. A partition is connected, and one kernel for each of them makes no cycle. */
  dnk_fault (*take)(void* backend, const dnk_nodes* partitions, size_t count, dnk_answer* answer);
  /* Needed only for inputs with a form. */
  dnk_fault (*prepare)(void* kernel, size_t input, const void* stored, void* prepared);
  void (*release_kernel)(void* kernel);

  /* Each run has a queue to itself, and several may run one kernel at once. Without these two it gets the backend. */
  dnk_fault (*open_queue)(void* backend, void** queue);
  void (*close_queue)(void* queue);
  /* The arguments are the inputs and then the outputs. Kernels run in order, and may do so after this returns.
   * `seconds` is null unless the run is profiled. A backend may then wait, and set it to the device's own time. */
  dnk_fault (*enqueue)(void* queue, void* kernel, const dnk_argument* arguments, double* seconds);
  /* Optional, as is the next. */
  dnk_fault (*wait)(void* queue);
  /* A handle of the driver's, such as "context", or null. */
  void* (*native)(void* backend, const char* name);
} dnk_backend;

/* ---- Custom operators. They run on the host, unless a backend takes the op of that name. ---- */

typedef struct dnk_call {
  const dnk_attributes* attributes;
  const dnk_tensor* inputs;
  size_t input_count;
  dnk_tensor* outputs;
  size_t output_count;
} dnk_call;

/* Its results follow from its inputs and attributes alone. */
typedef struct dnk_operator {
  size_t size;
  const char* name; /* "domain.Type" in ONNX, or the custom code in TFLite. */
  /* Checks the inputs, and sets the types of the outputs. No tensor has data. */
  dnk_fault (*infer)(const dnk_call* call);
  dnk_fault (*run)(const dnk_call* call);
  /* Optional. Takes the inputs and then a gradient for each output, and gives a gradient for each float input. The
   * outputs at the places of other inputs are ignored. */
  dnk_fault (*gradient)(const dnk_call* call);
} dnk_operator;

typedef struct dnk_plugin {
  uint32_t version; /* DNK_PLUGIN_VERSION. It stays first in every version. */
  size_t size;
  const dnk_host** host; /* Dunnock sets it before any call. */
  const dnk_backend* const* backends;
  size_t backend_count;
  const dnk_operator* const* operators;
  size_t operator_count;
} dnk_plugin;

__attribute__((visibility("default"))) extern const dnk_plugin dnk_plugin_table;

/* NOLINTEND */

#ifdef __cplusplus
}
#endif
