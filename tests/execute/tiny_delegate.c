/* An external delegate that computes ABS and plain ADD of float32. It declares the little of
 * LiteRT's C interface that it uses, so that it builds with no headers.
 *
 * Options: offset=N adds N to every result, which shows who computed it. fault=create, crash or
 * invoke fails in that way. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

enum { OK = 0, FAILED = 1, FLOAT32 = 1, ADD = 0, ABS = 101 };

typedef struct { int size, data[]; } Ints;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *user, *options; } Node;
typedef struct {
  int type;
  float *data;
  Ints *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  void *allocation, *name, *delegate;
  int handle;
  bool is_stale, is_variable;
  struct { int type; void *parameters; } quantization;
  void *sparsity, *signature;
} Tensor;

typedef struct Context Context;
typedef struct Delegate Delegate;
typedef struct {
  void *(*init)(Context *, const char *, size_t);
  void (*free)(Context *, void *);
  int (*prepare)(Context *, Node *);
  int (*invoke)(Context *, Node *);
  void *profiling_string;
  int32_t code;
  const char *name;
  int version;
  void *external, *async_kernel;
  uint64_t in_place;
} Registration;
struct Context {
  size_t tensor_count;
  int (*plan)(Context *, Ints **);
  Tensor *tensors;
  void *impl, *resize;
  void (*report)(Context *, const char *, ...);
  void *add_tensors;
  int (*node)(Context *, int, Node **, Registration **);
  int (*replace)(Context *, Registration, const Ints *, Delegate *);
};
struct Delegate {
  void *data;
  int (*prepare)(Context *, Delegate *);
  void *copy_from, *copy_to, *free_handle;
  int64_t flags;
  void *opaque_builder;
  float offset; /* ours, from here on */
  bool fails;
};
typedef struct { Delegate *delegate; Ints *nodes; } Subset;
typedef struct { Delegate *delegate; int code, left, right, result; } Kernel;

static void *init(Context *context, const char *buffer, size_t length) {
  const Subset *subset = (const Subset *)buffer;
  Node *node;
  Registration *op;
  context->node(context, subset->nodes->data[0], &node, &op);
  Kernel *kernel = malloc(sizeof *kernel);
  *kernel = (Kernel){subset->delegate, op->code, node->inputs->data[0],
                     node->inputs->data[node->inputs->size - 1], node->outputs->data[0]};
  return kernel;
}

static void release(Context *context, void *buffer) {
  Kernel *kernel = buffer;
  if (!kernel->delegate->prepare) abort(); /* the delegate was destroyed before its kernels */
  free(kernel);
}

static int invoke(Context *context, Node *node) {
  const Kernel *kernel = node->user;
  if (kernel->delegate->fails) {
    context->report(context, "the device is gone");
    return FAILED;
  }
  const float *left = context->tensors[kernel->left].data;
  const float *right = context->tensors[kernel->right].data;
  Tensor *result = &context->tensors[kernel->result];
  for (size_t i = 0; i < result->bytes / sizeof(float); i++) {
    const float size = left[i] < 0 ? -left[i] : left[i];
    result->data[i] = (kernel->code == ABS ? size : left[i] + right[i]) + kernel->delegate->offset;
  }
  return OK;
}

static bool takes(Context *context, const Node *node, const Registration *op) {
  if (op->code != ADD && op->code != ABS) return false;
  if (op->code == ADD && *(const int *)node->options) return false; /* a fused activation */
  for (int i = 0; i < node->inputs->size; i++) {
    const Tensor *operand = &context->tensors[node->inputs->data[i]];
    if (operand->type != FLOAT32) return false;
    if (operand->bytes != context->tensors[node->outputs->data[0]].bytes) return false;
  }
  return true;
}

/* One kernel for each op, so that LiteRT keeps the tensors between them. */
static int prepare(Context *context, Delegate *delegate) {
  Ints *plan;
  if (context->plan(context, &plan) != OK) return FAILED;
  const int count = plan->size;
  for (int index = 0; index < count; index++) {
    Node *node;
    Registration *op, kernel = {init, release, NULL, invoke, NULL, 0, "Tiny", 1};
    int one[] = {1, index};
    context->node(context, index, &node, &op);
    if (takes(context, node, op) && context->replace(context, kernel, (Ints *)one, delegate) != OK)
      return FAILED;
  }
  return OK;
}

EXPORT Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                               void (*report)(const char *)) {
  Delegate delegate = {.prepare = prepare};
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(keys[i], "offset")) delegate.offset = (float)atof(values[i]);
    if (strcmp(keys[i], "fault")) continue;
    if (!strcmp(values[i], "crash")) abort();
    if (!strcmp(values[i], "invoke")) delegate.fails = true;
    if (!strcmp(values[i], "create")) {
      report("no device is plugged in");
      return NULL;
    }
  }
  return memcpy(malloc(sizeof delegate), &delegate, sizeof delegate);
}

/* It is marked and never freed, so that `release` can tell if it went too early. */
EXPORT void tflite_plugin_destroy_delegate(Delegate *delegate) {
  if (delegate) delegate->prepare = NULL;
}
