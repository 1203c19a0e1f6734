#include "check.h"

static void the_registry_can_be_walked(void) {
  uint32_t count;
  AtomicSymbolCreator* creators;
  OK(MXSymbolListAtomicSymbolCreators(&count, &creators));
  CHECK(count > 300);
  for (uint32_t i = 0; i < count; ++i) {
    const char *name, *description, *count_key, **names, **types, **descriptions;
    uint32_t arguments;
    OK(MXSymbolGetAtomicSymbolInfo(creators[i], &name, &description, &arguments, &names, &types,
                                   &descriptions, &count_key, NULL));
    CHECK(find_operator(name) == creators[i] && description != NULL && count_key != NULL);
    for (uint32_t j = 0; j < arguments; ++j) CHECK(*names[j] && *types[j] && descriptions[j] != NULL);
  }
  CHECK(find_operator("_plus") == find_operator("elemwise_add"));
}

static void queued_work_keeps_its_inputs(void) {
  NDArrayHandle sum = new_array(SHAPE(2), FLOATS(1, 2));
  for (int i = 0; i < 100; ++i) {
    NDArrayHandle next = invoke("_plus_scalar", 1, &sum, SETTING("scalar", "1"));
    OK(MXNDArrayFree(sum));
    sum = next;
  }
  HOLDS(sum, 101, 102);
  OK(MXNDArrayFree(sum));
}

static void results_are_new_or_given(void) {
  NDArrayHandle x = new_array(SHAPE(1, 2), FLOATS(3, 4)), *outputs = &x;
  int count = 1;
  OK(MXImperativeInvoke(find_operator("elemwise_mul"), HANDLES(x, x), &count, &outputs, NO_SETTINGS));
  CHECK(outputs == &x);
  HOLDS(x, 9, 16);

  outputs = NULL;
  OK(MXImperativeInvoke(find_operator("split"), 1, &x, &count, &outputs, SETTING("num_outputs", "2")));
  CHECK(count == 2);
  HOLDS(outputs[0], 9);
  HOLDS(outputs[1], 16);
  free_arrays(count, outputs);

  PreparedOpHandle root;
  NDArrayHandle y;
  OK(MXPreparedOpCreate(find_operator("sqrt"), 1, NO_SETTINGS, &root));
  OK(MXPreparedOpApply(root, x, NULL, &y));
  NDArrayHandle z = MXPreparedOpResult(root, x, NULL);
  CHECK(MXPreparedOpResult(root, NULL, NULL) == NULL && strstr(MXGetLastError(), "first") != NULL);
  CHECK(MXPreparedOpResult(x, x, NULL) == NULL && strstr(MXGetLastError(), "a PreparedOp") != NULL);
  CHECK(MXPreparedOpResult(root, x, x) == NULL && strstr(MXGetLastError(), "input") != NULL);
  OK(MXPreparedOpFree(root));
  HOLDS(y, 3, 4);
  HOLDS(z, 3, 4);
  free_arrays(HANDLES(x, y, z));
}

static void mistakes_fail_at_the_call(void) {
  NDArrayHandle two = new_filled(SHAPE(2), 1), three = new_filled(SHAPE(3), 1), *outputs = NULL;
  OpHandle add = find_operator("elemwise_add"), sum = find_operator("sum");
  int count = 0;
  FAILS(MXImperativeInvoke(add, HANDLES(two, three), &count, &outputs, NO_SETTINGS), "elemwise_add");
  FAILS(MXImperativeInvoke(add, 1, &two, &count, &outputs, NO_SETTINGS), "input");
  FAILS(MXImperativeInvoke(sum, 1, &two, &count, &outputs, SETTING("axle", "0")), "axle");
  FAILS(MXImperativeInvoke(sum, 1, &two, &count, &outputs, SETTING("axis", "first")), "first");
  FAILS(NNGetOpHandle("no_such_operator", &add), "no_such_operator");
  CHECK(outputs == NULL);
  free_arrays(HANDLES(two, three));
}

static void bad_values_fail_once_at_the_wait(void) {
  NDArrayHandle data = new_filled(SHAPE(2), 1), index = new_filled(SHAPE(1), 5);
  NDArrayHandle taken = invoke("take", HANDLES(data, index), SETTING("mode", "raise"));
  NDArrayHandle derived = invoke("relu", 1, &taken, NO_SETTINGS);
  FAILS(MXNDArrayWaitToRead(derived), "5");
  OK(MXNDArrayWaitAll());
  free_arrays(HANDLES(data, index, taken, derived));
}

void run(void) {
  the_registry_can_be_walked();
  queued_work_keeps_its_inputs();
  results_are_new_or_given();
  mistakes_fail_at_the_call();
  bad_values_fail_once_at_the_wait();
}
