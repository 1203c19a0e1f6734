/** \file
 * Operators that a program adds while it runs: plugins, and callbacks into the host language.
 *
 * Unlike all other functions, the callbacks here return nonzero for success. To explain a failure, call
 * NNAPISetLastError first. They run on the thread that called the library, with recording off, and may call
 * any function and wait. Each array that they get is a new handle, which they free. */
#ifndef MX_C_API_CUSTOM_H
#define MX_C_API_CUSTOM_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Functions in the order of one of the enumerations below, each with the `state` that it is called with.
 * The library copies the lists. It calls the Delete entry once, when it needs the others no longer. */
struct MXCallbackList {
  int num_callbacks;
  int (**callbacks)(void);
  void** contexts;
};

enum CustomOpCallbacks { kCustomOpDelete, kCustomOpForward, kCustomOpBackward };

/** The last three may be left out. */
enum CustomOpPropCallbacks {
  kCustomOpPropDelete,
  kCustomOpPropListArguments,
  kCustomOpPropListOutputs,
  kCustomOpPropListAuxiliaryStates,
  kCustomOpPropInferShape,
  kCustomOpPropDeclareBackwardDependency,
  kCustomOpPropCreateOperator,
  kCustomOpPropInferType,
  kCustomOpPropInferStorageType,
  kCustomOpPropBackwardInferStorageType
};

enum CustomFunctionCallbacks { kCustomFunctionBackward, kCustomFunctionDelete };

/** libmx only: names for what MXNet's `tags` say of each array. */
enum MXCustomTag { MX_TAG_INPUT, MX_TAG_OUTPUT, MX_TAG_IN_GRAD, MX_TAG_OUT_GRAD, MX_TAG_AUXILIARY };

/** Forward gets inputs, outputs and auxiliary states. Backward gets output gradients, inputs, outputs, input
 * gradients and auxiliary states; those that it did not declare are placeholders. `reqs` are MX_GRAD_WRITE.
 */
typedef int (*CustomOpFBFunc)(int size, void** ptrs, int* tags, const int* reqs, int is_train, void* state);
typedef int (*CustomOpDelFunc)(void* state);
/** Gives a list that ends in NULL. Like all lists from callbacks, it is copied at once. */
typedef int (*CustomOpListFunc)(char*** args, void* state);
/** These three get the arguments, then the outputs, then the auxiliary states, and fill in what they know. */
typedef int (*CustomOpInferShapeFunc)(int num_input, int* ndims, int** shapes, void* state);
typedef int (*CustomOpInferTypeFunc)(int num_input, int* types, void* state);
typedef int (*CustomOpInferStorageTypeFunc)(int num_input, int* stypes, void* state);
typedef int (*CustomOpBackwardInferStorageTypeFunc)(int num_input, int* stypes, int* tags, void* state);
/** Picks, from the numbers that it gets, those of the arrays that Backward reads. */
typedef int (*CustomOpBwdDepFunc)(const int* out_grad, const int* in_data, const int* out_data, int* num_deps,
                                  int** rdeps, void* state);
/** Makes the CustomOpCallbacks for one eager call, or for one node of an executor. `ctx` is as "cpu(0)". */
typedef int (*CustomOpCreateFunc)(const char* ctx, int num_inputs, unsigned** shapes, const int* ndims,
                                  const int* dtypes, struct MXCallbackList* ret, void* state);
/** Makes the CustomOpPropCallbacks from every attribute but `op_type`. */
typedef int (*CustomOpPropCreator)(const char* op_type, int num_kwargs, const char** keys,
                                   const char** values, struct MXCallbackList* ret);

/** `ptrs` holds the output gradients, then the input gradients to write. */
typedef int (*CustomFunctionBwdFunc)(int num_ograds, int num_igrads, void** ptrs, const int* reqs,
                                     int is_train, void* state);
typedef int (*CustomFunctionDelFunc)(void* state);

/** Adds all operators of a plugin (see mx/plugin.h), or fails and adds none. This runs the file's code. They
 * stay until the process ends; loading the file again does nothing. `verbose` lists them on stderr. */
MX_API int MXLoadLib(const char* path, unsigned verbose);

/** Lets the operator `Custom` take `op_type`. A later creator of the same name serves from then on. */
MX_API int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator);

/** Records that `outputs` were computed from `inputs`, with CustomFunctionCallbacks for the gradient. */
MX_API int MXCustomFunctionRecord(int num_inputs, NDArrayHandle* inputs, int num_outputs,
                                  NDArrayHandle* outputs, struct MXCallbackList* callbacks);

#ifdef __cplusplus
}
#endif
#endif
