#include "jobs.h"

enum { ROWS = 12, RECORDS = 50 };

static DataIterHandle shared_iterator;
static RecordIOHandle reader;
static size_t positions[RECORDS];
static KVStoreHandle store;
static ProfileHandle domain, counter;

static DataIterHandle new_iterator(void) {
  uint32_t count;
  DataIterCreator* creators;
  DataIterHandle iterator;
  OK(MXListDataIters(&count, &creators)); /* the first is CSVIter */
  OK(MXDataIterCreateIter(creators[0], 3, (const char*[]){"data_csv", "data_shape", "batch_size"},
                          (const char*[]){"rows.csv", "(2,)", "1"}, &iterator));
  return iterator;
}

/* The iterator goes while it reads ahead. */
static void own_iterator(int round) {
  DataIterHandle iterator = new_iterator();
  for (int row = 0; row <= round % ROWS; ++row) {
    int has_batch;
    NDArrayHandle data;
    OK(MXDataIterNext(iterator, &has_batch));
    OK(MXDataIterGetData(iterator, &data));
    CHECK(only_value(data, 2) == (float)row);
  }
  OK(MXDataIterFree(iterator));
}

static void advance_shared_iterator(int round) {
  int has_batch;
  OK(MXDataIterNext(shared_iterator, &has_batch));
  if (!has_batch || round % 7 == 0) OK(MXDataIterBeforeFirst(shared_iterator));
}

static void records(int round) {
  for (int step = 0; step < 10; ++step) {
    const int key = (round + 7 * step) % RECORDS;
    const char* record;
    size_t size;
    OK(MXRecordIOReaderSeek(reader, positions[key]));
    OK(MXRecordIOReaderReadRecord(reader, &record, &size));
    CHECK(size == sizeof(key) && memcmp(record, &key, size) == 0);
  }
}

static void accumulate(int key, NDArrayHandle sum, NDArrayHandle stored, void* unused) {
  (void)key, (void)unused;
  invoke_into(stored, "elemwise_add", HANDLES(stored, sum), NO_SETTINGS);
  free_arrays(HANDLES(sum, stored));
}

static void kvstore(int round) {
  (void)round;
  NDArrayHandle before = new_filled(SHAPE(4), 0), one = new_filled(SHAPE(4), 1);
  OK(MXKVStorePull(store, LIST(int, 0), &before, 0));
  OK(MXKVStorePush(store, LIST(int, 0), &one, 0));
  OK(MXKVStorePull(store, LIST(int, 0), &one, 0));
  CHECK(only_value(before, 4) < only_value(one, 4));
}

static void profiler(int round) {
  const char* report;
  OK(MXSetProfilerState(round % 3 != 0));
  OK(MXProfileAdjustCounter(counter, 1));
  NDArrayHandle array = new_filled(SHAPE(4), -1);
  CHECK(only_value(invoke("abs", 1, &array, NO_SETTINGS), 4) == 1);
  OK(MXNDArrayFree(array));
  OK(MXAggregateProfileStatsPrint(&report, 1));
  /* Finishing keeps the trace short. */
  if (round % 8 == 0) OK(MXDumpProfile(1));
}

const Job data_jobs[] = {{"iterators", own_iterator}, {"a shared iterator", advance_shared_iterator},
                         {"records", records},        {"KVStore", kvstore},
                         {"profiler", profiler},      {NULL, NULL}};

static void write_files(void) {
  FILE* file = fopen("rows.csv", "w");
  CHECK(file != NULL);
  for (int row = 0; row < ROWS; ++row) CHECK(fprintf(file, "%d,%d\n", row, row) > 0);
  CHECK(fclose(file) == 0);

  RecordIOHandle writer;
  OK(MXRecordIOWriterCreate("keys.rec", &writer));
  for (int key = 0; key < RECORDS; ++key) {
    OK(MXRecordIOWriterTell(writer, &positions[key]));
    OK(MXRecordIOWriterWriteRecord(writer, (const char*)&key, sizeof(key)));
  }
  OK(MXRecordIOWriterFree(writer));
}

void set_up_data(void) {
  write_files();
  shared_iterator = new_iterator();
  OK(MXRecordIOReaderCreate("keys.rec", &reader));

  NDArrayHandle zeros = new_filled(SHAPE(4), 0);
  OK(MXKVStoreCreate("local", &store));
  OK(MXKVStoreInit(store, LIST(int, 0), &zeros));
  OK(MXKVStoreSetUpdater(store, accumulate, NULL));
  OK(MXNDArrayFree(zeros));

  OK(MXProfileCreateDomain("jobs", &domain));
  OK(MXProfileCreateCounter(domain, "rounds", &counter));
}

void tear_down_data(void) {
  OK(MXDataIterFree(shared_iterator));
  OK(MXRecordIOReaderFree(reader));
  OK(MXKVStoreFree(store));
  OK(MXProfileDestroyHandle(counter));
  OK(MXProfileDestroyHandle(domain));
}
