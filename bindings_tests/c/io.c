#include "check.h"

static DataIterCreator find_iterator(const char* wanted) {
  uint32_t count, arguments;
  DataIterCreator* creators;
  OK(MXListDataIters(&count, &creators));
  for (uint32_t i = 0; i < count; ++i) {
    const char *name, *description, **names, **types, **descriptions;
    OK(MXDataIterGetIterInfo(creators[i], &name, &description, &arguments, &names, &types, &descriptions));
    if (strcmp(name, wanted) == 0) return creators[i];
  }
  fail(__FILE__, __LINE__, wanted, "is not listed");
}

static NDArrayHandle next_batch(DataIterHandle iterator, int expected_padding) {
  int more, padding;
  NDArrayHandle data;
  OK(MXDataIterNext(iterator, &more));
  CHECK(more);
  OK(MXDataIterGetPadNum(iterator, &padding));
  CHECK(padding == expected_padding);
  OK(MXDataIterGetData(iterator, &data));
  return data;
}

static void batches_outlive_their_iterator(void) {
  const char* keys[] = {"data_csv", "data_shape", "batch_size"};
  const char* values[] = {"rows.csv", "(2,)", "2"};
  DataIterHandle iterator;
  FAILS(MXDataIterCreateIter(find_iterator("CSVIter"), 3, keys, values, &iterator), "rows.csv");
  FILE* file = fopen("rows.csv", "w");
  CHECK(file != NULL && fputs("1,2\n3,4\n5,6\n", file) >= 0 && fclose(file) == 0);
  OK(MXDataIterCreateIter(find_iterator("CSVIter"), 3, keys, values, &iterator));

  NDArrayHandle first = next_batch(iterator, 0), second = next_batch(iterator, 1);
  int more;
  OK(MXDataIterNext(iterator, &more));
  CHECK(!more);
  OK(MXDataIterBeforeFirst(iterator));
  OK(MXDataIterNext(iterator, &more));
  CHECK(more);
  OK(MXDataIterFree(iterator));
  HOLDS(first, 1, 2, 3, 4);
  HOLDS(second, 5, 6, 1, 2);
  free_arrays(HANDLES(first, second));
}

static void indices_belong_to_their_iterator(void) {
  const char* keys[] = {"data_csv", "data_shape", "batch_size"};
  const char* values[] = {"rows.csv", "(2,)", "1"};
  DataIterHandle iterators[2];
  uint64_t *indices[2], count;
  for (int i = 0; i < 2; ++i) {
    int more;
    OK(MXDataIterCreateIter(find_iterator("CSVIter"), 3, keys, values, &iterators[i]));
    for (int step = 0; step <= i; ++step) OK(MXDataIterNext(iterators[i], &more));
    OK(MXDataIterGetIndex(iterators[i], &indices[i], &count));
  }
  CHECK(indices[0][0] == 0 && indices[1][0] == 1);
  for (int i = 0; i < 2; ++i) OK(MXDataIterFree(iterators[i]));
}

static void records_come_back(void) {
  /* The format's magic number, which a writer must split a record at, and a zero. */
  const char awkward[] = {'a', 'b', 'c', 'd', '\x0a', '\x23', '\xd7', '\xce', 0, 'e'};
  RecordIOHandle writer, reader;
  size_t second, size;
  const char* record;
  OK(MXRecordIOWriterCreate("two.rec", &writer));
  OK(MXRecordIOWriterWriteRecord(writer, "first", 5));
  OK(MXRecordIOWriterTell(writer, &second));
  OK(MXRecordIOWriterWriteRecord(writer, awkward, sizeof(awkward)));
  FAILS(MXRecordIOReaderReadRecord(writer, &record, &size), "reader");
  OK(MXRecordIOWriterFree(writer));

  FAILS(MXRecordIOReaderCreate("absent.rec", &reader), "absent.rec");
  OK(MXRecordIOReaderCreate("two.rec", &reader));
  OK(MXRecordIOReaderSeek(reader, second));
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  CHECK(size == sizeof(awkward) && memcmp(record, awkward, size) == 0);
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  CHECK(record == NULL);
  OK(MXRecordIOReaderSeek(reader, 4));
  FAILS(MXRecordIOReaderReadRecord(reader, &record, &size), "two.rec");
  OK(MXRecordIOReaderSeek(reader, 0));
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  RecordIOHandle other_reader;
  const char* other_record;
  size_t other_size;
  OK(MXRecordIOReaderCreate("two.rec", &other_reader));
  OK(MXRecordIOReaderSeek(other_reader, second));
  OK(MXRecordIOReaderReadRecord(other_reader, &other_record, &other_size));
  OK(MXRecordIOReaderFree(other_reader));
  CHECK(size == 5 && memcmp(record, "first", size) == 0);
  OK(MXRecordIOReaderFree(reader));
}

void run(void) {
  batches_outlive_their_iterator();
  indices_belong_to_their_iterator();
  records_come_back();
  CHECK(bytes_in_use() == 0);
}
