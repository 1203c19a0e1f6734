#include "check.h"

static void subtract(int key, NDArrayHandle sum, NDArrayHandle stored, void* last_key) {
  int count = 1;
  NDArrayHandle* outputs = &stored;
  OK(MXImperativeInvoke(find_operator("elemwise_sub"), HANDLES(stored, sum), &count, &outputs, NO_SETTINGS));
  free_arrays(HANDLES(sum, stored));
  *(int*)last_key = key;
}

void run(void) {
  KVStoreHandle store;
  FAILS(MXKVStoreCreate("pigeons", &store), "pigeons");
  OK(MXKVStoreCreate("local", &store));
  const char* type;
  int rank, size, last_key = 0;
  OK(MXKVStoreGetType(store, &type));
  OK(MXKVStoreGetRank(store, &rank));
  OK(MXKVStoreGetGroupSize(store, &size));
  CHECK(strcmp(type, "local") == 0 && rank == 0 && size == 1);

  NDArrayHandle first = new_filled(SHAPE(2), 9), pulled = new_filled(SHAPE(2), 0);
  OK(MXKVStoreInit(store, LIST(int, 7), &first));
  FAILS(MXKVStoreInit(store, LIST(int, 7), &first), "7");
  OK(MXNDArrayFree(first));
  OK(MXKVStorePull(store, LIST(int, 7), &pulled, 0));
  HOLDS(pulled, 9, 9);

  NDArrayHandle parts[] = {new_array(SHAPE(2), FLOATS(1, 2)), new_filled(SHAPE(2), 10)};
  OK(MXKVStorePush(store, LIST(int, 7, 7), parts, 0));
  OK(MXKVStorePull(store, LIST(int, 7), &pulled, 0));
  HOLDS(pulled, 11, 12);

  NDArrayHandle too_long = new_filled(SHAPE(3), 0);
  FAILS(MXKVStorePush(store, LIST(int, 7), &too_long, 0), "shape");
  FAILS(MXKVStorePull(store, LIST(int, 8), &pulled, 0), "8");
  FAILS(MXKVStoreInitEx(store, TEXTS("name"), &pulled), "string");

  OK(MXKVStoreSetUpdater(store, subtract, &last_key));
  OK(MXKVStorePush(store, LIST(int, 7), parts, 0));
  OK(MXKVStorePull(store, LIST(int, 7), &pulled, 0));
  OK(MXKVStoreFree(store));
  HOLDS(pulled, 10, 10);
  CHECK(last_key == 7);

  free_arrays(HANDLES(parts[0], parts[1], pulled, too_long));
  CHECK(bytes_in_use() == 0);
}
