/** \file
 * The interface of operator plugins, which is libmx's own. A plugin is a shared library that defines
 * `mx_plugin`; MXLoadLib loads it. It need not link to libmx. For C++ there is plugin.hpp.
 *
 * - Functions return 0, or -1 after a failed function of MXPluginHost, such as `fail`.
 * - They may run on any thread, several at a time. All that they get is valid until they return.
 * - Structs that start with `size` may gain members at their end, with a new version. The others never
 *   change. libmx keeps loading plugins of every earlier version.
 */
#ifndef MX_PLUGIN_H
#define MX_PLUGIN_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MX_PLUGIN_VERSION 2

/** A dtype that is not known yet, or in MXPluginKernel every dtype. */
#define MX_PLUGIN_ANY_DTYPE (-1)

/** A dense row-major array. During inference an unknown shape has an `ndim` and `size` of -1. */
struct MXPluginTensor {
  void* data;           /**< In a kernel: the array's own memory. */
  NDArrayHandle handle; /**< With MX_PLUGIN_TAKES_ARRAYS: the array. Do not free it. */
  const int64_t* shape;
  int64_t size; /**< The number of elements. */
  int ndim;
  int dtype;  /**< An MXDType. */
  int64_t id; /**< How MXPluginHost knows it. */
};

/** A parsed attribute. */
struct MXPluginValue {
  int64_t integer; /**< An integer, a boolean, the index of a choice, or the length of `integers`. */
  double real;
  const char* text;
  const int64_t* integers;
};

/** What every function of an operator gets. Lists are in the order of the declaration. */
struct MXPluginCall {
  uint32_t size;
  int is_training;
  const struct MXPluginHost* host;
  const struct MXPluginValue* attributes;
  void* settings; /**< Set by `create_settings`. */
  void* state;    /**< Set by `create_state`. */
  const struct MXPluginTensor* inputs;
  const struct MXPluginTensor* outputs;
  const struct MXPluginTensor* out_grads; /**< For a gradient: one for each output. */
  const struct MXPluginTensor* in_grads;  /**< For a gradient: one for each input, to be written. */
};

typedef int (*MXPluginFunction)(struct MXPluginCall* call);

enum MXPluginDistribution { MX_PLUGIN_UNIFORM, MX_PLUGIN_NORMAL };

/** AVX2 comes with FMA and F16C, and AVX-512 is its parts F, VL, BW and DQ. Other CPUs have only the
 * baseline. */
enum MXPluginInstructionSet { MX_PLUGIN_BASELINE, MX_PLUGIN_AVX2, MX_PLUGIN_AVX512 };

/** What libmx does for a plugin. Each function returns 0, or -1 once it has noted why it failed. */
struct MXPluginHost {
  uint32_t size;
  /** Notes `message` as the cause, and returns -1. */
  int (*fail)(struct MXPluginCall* call, const char* message);

  /** In inference: state the shape or dtype of an input or output. A contradiction fails. */
  int (*set_shape)(struct MXPluginCall* call, const struct MXPluginTensor* tensor, int ndim,
                   const int64_t* shape);
  int (*set_dtype)(struct MXPluginCall* call, const struct MXPluginTensor* tensor, int dtype);

  /** Uninitialised memory from the library's pool, aligned for any vector, until the function returns. */
  int (*scratch)(struct MXPluginCall* call, int64_t bytes, void** out);
  /** Calls `body` on ranges that cover [0, count), in a kernel on the library's threads where that pays.
   * `item_cost` is about the number of elements that an item touches. `body` may use `fail`, `scratch` and
   * `random`. */
  int (*parallel_for)(struct MXPluginCall* call, int64_t count, int64_t item_cost,
                      int (*body)(void* context, int64_t begin, int64_t end), void* context);
  /** With MX_PLUGIN_RANDOM, in `forward`: numbers [first, first + count) of this call's sequence, uniform in
   * [0, 1) or standard normal. They follow from the seed, whatever the threads. */
  int (*random)(struct MXPluginCall* call, int distribution, int64_t first, int64_t count, double* out);

  /** In `gradient`, or with MX_PLUGIN_TAKES_ARRAYS: applies any operator, with attributes as text. */
  int (*invoke)(struct MXPluginCall* call, const char* op_name, int num_inputs,
                const struct MXPluginTensor* inputs, int num_attributes, const char* const* keys,
                const char* const* values, int* num_outputs, const struct MXPluginTensor** outputs);
  /** There too: makes `source` the value of an output, a mutated input or an input's gradient. */
  int (*assign)(struct MXPluginCall* call, const struct MXPluginTensor* target,
                const struct MXPluginTensor* source);
  /** With MX_PLUGIN_TAKES_ARRAYS: waits for the elements, and gives their address. */
  int (*read)(struct MXPluginCall* call, const struct MXPluginTensor* tensor, const void** out);

  /** Since version 2: the MXPluginInstructionSet that the library's own loops use. It never changes. */
  int (*instruction_set)(struct MXPluginCall* call, int* out);
};

enum MXPluginPortFlag {
  /** An input that `forward` writes: in a symbol, an auxiliary state. Implies the next two. */
  MX_PLUGIN_MUTATED = 1,
  /** `backward` does not read it, so it need not be kept. It gets its shape and dtype only. */
  MX_PLUGIN_UNUSED_BY_BACKWARD = 2,
  /** An input whose gradient is zero. `backward` does not write that. */
  MX_PLUGIN_NO_GRADIENT = 4,
  /** An output that only the gradient sees. Such outputs come last, and `backward` gets no gradient of them.
   */
  MX_PLUGIN_HIDDEN = 8,
  /** Output `i` may be the very memory of input `i`. Otherwise no output overlaps an input. */
  MX_PLUGIN_IN_PLACE = 16
};

/** An input or an output. */
struct MXPluginPort {
  const char* name;
  const char* doc;
  /** NULL for the dtype that such ports share, a name such as "int64", or "any". */
  const char* dtype;
  uint32_t flags;
};

enum MXPluginAttributeType {
  MX_PLUGIN_INTEGER,
  MX_PLUGIN_REAL,
  MX_PLUGIN_BOOLEAN,
  MX_PLUGIN_TEXT,
  MX_PLUGIN_INTEGERS,
  MX_PLUGIN_CHOICE
};

struct MXPluginAttribute {
  const char* name;
  const char* doc;
  int type;
  const char* default_value;  /**< As text, such as "(3, 3)". NULL if the attribute is required. */
  const char* const* choices; /**< For MX_PLUGIN_CHOICE: the words, then NULL. */
};

/** The code for one device and dtype: that which the ports share, or else that of the first port. A kernel
 * writes every element of its results. */
struct MXPluginKernel {
  int device; /**< An MXDeviceType. */
  int dtype;
  MXPluginFunction forward;
  MXPluginFunction backward; /**< May be NULL. */
};

enum MXPluginOperatorFlag {
  MX_PLUGIN_RANDOM = 1,
  /** It costs much more than touching its arrays once, so it gets the threads even for small ones. */
  MX_PLUGIN_HEAVY = 2,
  /** `forward` and `backward` get handles instead of memory, and may call operators and wait. They run on the
   * caller's thread, and their results start as zeros. */
  MX_PLUGIN_TAKES_ARRAYS = 4
};

/** Any of the functions may be NULL. */
struct MXPluginOperator {
  uint32_t size; /**< sizeof(struct MXPluginOperator) */
  uint32_t flags;
  const char* name;
  const char* doc;
  int num_inputs;
  int num_outputs;
  int num_attributes;
  int num_kernels;
  const struct MXPluginPort* inputs;
  const struct MXPluginPort* outputs;
  const struct MXPluginAttribute* attributes;
  const struct MXPluginKernel* kernels;

  /** Called once the shape of the first input is known; others may not be. By default all are equal. */
  MXPluginFunction infer_shape;
  /** For ports of "any" dtype. Called once the dtype of the first input is known. */
  MXPluginFunction infer_dtype;
  /** In place of `backward`: builds the gradient with `invoke` and `assign`, from shapes and attributes
   * alone. Gradients that it does not assign are zero. Such a gradient can be differentiated again. */
  MXPluginFunction gradient;

  /** Checks the attributes, and may set `settings`, which all calls with those attributes then share. */
  MXPluginFunction create_settings;
  void (*destroy_settings)(void* settings);
  /** Sets `state`, given shapes and dtypes. A forward pass shares it with its backward pass; in an executor,
   * so do all passes of one node. Only one function at a time uses it. */
  MXPluginFunction create_state;
  void (*destroy_state)(void* state);
};

struct MXPlugin {
  uint32_t version; /**< MX_PLUGIN_VERSION */
  uint32_t size;    /**< sizeof(struct MXPlugin) */
  int num_operators;
  const struct MXPluginOperator* const* operators;
};

/** The one function that a plugin exports. All that its result points to must stay. */
__attribute__((visibility("default"))) const struct MXPlugin* mx_plugin(void);

#ifdef __cplusplus
}
#endif
#endif
