/* CustomSqrt again, in plain C and with a backward kernel. call_from_c.c uses it. */

#include <math.h>

#include "mx/plugin.h"

static int forward_float32(struct MXPluginCall* call) {
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].size; ++i) y[i] = sqrtf(x[i]);
  return 0;
}

static int forward_float64(struct MXPluginCall* call) {
  const double* x = call->inputs[0].data;
  double* y = call->outputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].size; ++i) y[i] = sqrt(x[i]);
  return 0;
}

static int backward_float32(struct MXPluginCall* call) {
  const float* y = call->outputs[0].data;
  const float* dy = call->out_grads[0].data;
  float* dx = call->in_grads[0].data;
  for (int64_t i = 0; i < call->inputs[0].size; ++i) dx[i] = dy[i] / (2 * y[i]);
  return 0;
}

static int backward_float64(struct MXPluginCall* call) {
  const double* y = call->outputs[0].data;
  const double* dy = call->out_grads[0].data;
  double* dx = call->in_grads[0].data;
  for (int64_t i = 0; i < call->inputs[0].size; ++i) dx[i] = dy[i] / (2 * y[i]);
  return 0;
}

static const struct MXPluginPort input = {.name = "data", .flags = MX_PLUGIN_UNUSED_BY_BACKWARD};
static const struct MXPluginPort output = {.name = "output", .flags = MX_PLUGIN_IN_PLACE};

static const struct MXPluginKernel kernels[] = {
    {MX_CPU, MX_FLOAT32, forward_float32, backward_float32},
    {MX_CPU, MX_FLOAT64, forward_float64, backward_float64},
};

static const struct MXPluginOperator plain_sqrt = {
    .size = sizeof(struct MXPluginOperator),
    .name = "PlainSqrt",
    .doc = "Square root of each element.",
    .num_inputs = 1,
    .inputs = &input,
    .num_outputs = 1,
    .outputs = &output,
    .num_kernels = 2,
    .kernels = kernels,
};

const struct MXPlugin* mx_plugin(void) {
  static const struct MXPluginOperator* const operators[] = {&plain_sqrt};
  static const struct MXPlugin plugin = {MX_PLUGIN_VERSION, sizeof(struct MXPlugin), 1, operators};
  return &plugin;
}
