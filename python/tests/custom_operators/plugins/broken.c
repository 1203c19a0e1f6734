/* Two operators. A test spoils the plugin by defining SPOIL as a statement. */

#include <string.h>

#include "mx/plugin.h"

#ifndef SPOIL
#define SPOIL
#endif

static int copy(struct MXPluginCall* call) {
  memcpy(call->outputs[0].data, call->inputs[0].data, call->inputs[0].size * sizeof(float));
  return 0;
}

static const char* const words[] = {"a", "b", NULL};
static struct MXPluginPort input = {.name = "data"};
static struct MXPluginPort output = {.name = "output"};
static struct MXPluginAttribute attribute = {"mode", "", MX_PLUGIN_CHOICE, "a", words};
static struct MXPluginKernel kernel = {MX_CPU, MX_FLOAT32, copy, NULL};
static struct MXPluginOperator first = {.size = sizeof(first),
                                        .name = "First",
                                        .num_inputs = 1,
                                        .num_outputs = 1,
                                        .num_kernels = 1,
                                        .inputs = &input,
                                        .outputs = &output,
                                        .kernels = &kernel};
static struct MXPluginOperator second;
static const struct MXPluginOperator* const operators[] = {&first, &second};
static struct MXPlugin plugin = {MX_PLUGIN_VERSION, sizeof(plugin), 2, operators};

const struct MXPlugin* mx_plugin(void) {
  second = first;
  second.name = "Second";
  second.num_attributes = 1;
  second.attributes = &attribute;
  SPOIL;
  return &plugin;
}
