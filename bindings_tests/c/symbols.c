#include "check.h"

struct Shapes {
  uint32_t count;
  const uint32_t* ranks;
  const uint32_t** sizes;
};

/* Infers from the shape of one argument, which is a matrix. */
static int infer(SymbolHandle net, const char* name, uint32_t rows, uint32_t columns, struct Shapes* in,
                 int* complete) {
  struct Shapes out, aux;
  return MXSymbolInferShape(net, 1, &name, (uint32_t[]){0, 2}, (uint32_t[]){rows, columns}, &in->count,
                            &in->ranks, &in->sizes, &out.count, &out.ranks, &out.sizes, &aux.count,
                            &aux.ranks, &aux.sizes, complete);
}

static void shapes_are_inferred(SymbolHandle net) {
  struct Shapes in;
  int complete;
  OK(infer(net, "data", 5, 7, &in, &complete));
  CHECK(complete && in.count == 3 && in.ranks[1] == 2 && in.sizes[1][0] == 3 && in.sizes[1][1] == 7);
  OK(infer(net, "fc_weight", 3, 7, &in, &complete));
  CHECK(!complete);
  FAILS(infer(net, "fc_bias", 3, 7, &in, &complete), "fc");
  FAILS(infer(net, "absent", 3, 7, &in, &complete), "absent");
}

static void lists_outlive_other_calls(SymbolHandle net) {
  SymbolHandle norm;
  OK(MXSymbolCreateAtomicSymbol(find_operator("BatchNorm"), NO_SETTINGS, &norm));
  OK(MXSymbolCompose(norm, "bn", TEXTS("data"), &net));
  uint32_t counts[3];
  const char **arguments, **states, **outputs;
  OK(MXSymbolListArguments(norm, &counts[0], &arguments));
  OK(MXSymbolListAuxiliaryStates(norm, &counts[1], &states));
  OK(MXSymbolListOutputs(norm, &counts[2], &outputs));
  OK(MXSymbolFree(norm));
  CHECK(same_texts(counts[0], arguments, TEXTS("data", "fc_weight", "fc_bias", "bn_gamma", "bn_beta")));
  CHECK(same_texts(counts[1], states, TEXTS("bn_moving_mean", "bn_moving_var")));
  CHECK(same_texts(counts[2], outputs, TEXTS("bn_output")));
}

static void parts_can_be_picked_and_grouped(SymbolHandle net) {
  SymbolHandle internals, weight, group;
  uint32_t count;
  const char** names;
  OK(MXSymbolGetInternals(net, &internals));
  FAILS(MXSymbolGetOutput(internals, 9, &weight), "9");
  OK(MXSymbolGetOutput(internals, 1, &weight));
  OK(MXSymbolCreateGroup(HANDLES(net, weight), &group));
  OK(MXSymbolFree(internals));
  OK(MXSymbolFree(weight));
  OK(MXSymbolListOutputs(group, &count, &names));
  CHECK(same_texts(count, names, TEXTS("fc_output", "fc_weight")));
  OK(MXSymbolFree(group));
}

static void json_keeps_the_attributes_of_a_copy(SymbolHandle net) {
  SymbolHandle copy, loaded;
  const char *json, *value;
  int found;
  OK(MXSymbolCopy(net, &copy));
  OK(MXSymbolSetAttr(copy, "lr_mult", "2"));
  OK(MXSymbolSaveToJSON(copy, &json));
  OK(MXSymbolFree(copy));
  OK(MXSymbolCreateFromJSON(json, &loaded));
  OK(MXSymbolGetAttr(loaded, "lr_mult", &value, &found));
  CHECK(found && strcmp(value, "2") == 0);
  OK(MXSymbolGetAttr(net, "lr_mult", &value, &found));
  CHECK(!found);
  OK(MXSymbolFree(loaded));
}

static void mistakes_are_errors(SymbolHandle net) {
  SymbolHandle out;
  FAILS(MXSymbolCreateFromJSON("{\"nodes\": [", &out), "JSON");
  FAILS(MXSymbolCreateFromFile("absent.json", &out), "absent.json");
  FAILS(MXSymbolCreateAtomicSymbol(find_operator("FullyConnected"), NO_SETTINGS, &out), "num_hidden");
  OK(MXSymbolCreateAtomicSymbol(find_operator("relu"), NO_SETTINGS, &out));
  FAILS(MXSymbolCompose(out, "act", TEXTS("datum"), &net), "datum");
  OK(MXSymbolFree(out));
}

void run(void) {
  SymbolHandle net = new_dense_layer("3");
  shapes_are_inferred(net);
  lists_outlive_other_calls(net);
  parts_can_be_picked_and_grouped(net);
  json_keeps_the_attributes_of_a_copy(net);
  mistakes_are_errors(net);
  OK(MXSymbolFree(net));
}
