#include "handles.h"
#include "mx/io/images.h"
#include "mx/io/iterator.h"
#include "mx/io/record_writer.h"
#include "mx/io/recordio.h"

using namespace mx;
using namespace mx::io;

namespace {

// Bindings keep these pointers while they make other calls, so all of this lives for ever.
struct IteratorListing {
  IteratorListing() {
    for (const IteratorKind& kind : iterator_kinds()) {
      arguments.emplace_back(kind.describe());
      creators.push_back(const_cast<IteratorKind*>(&kind));
    }
  }

  std::vector<DataIterCreator> creators;
  std::vector<ReturnedArguments> arguments;
};

IteratorListing& iterator_listing() {
  static auto* const all = new IteratorListing;
  return *all;
}

size_t index_of(DataIterCreator creator, const char* name) {
  const std::vector<DataIterCreator>& creators = iterator_listing().creators;
  const auto found = std::ranges::find(creators, creator);
  require(found != creators.end(), "argument ", name, " must be a kind of iterator, as from MXListDataIters");
  return found - creators.begin();
}

std::shared_ptr<const Batch> batch_of(DataIterHandle handle) {
  return unwrap<DataIterator>(handle, "handle").current();
}

}  // namespace

int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array) {
  return guard([&] { give_listing(iterator_listing().creators, out_size, out_array); });
}

int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                          uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                          const char*** arg_descriptions) {
  return guard([&] {
    const size_t index = index_of(creator, "creator");
    deref(name, "name") = iterator_kinds()[index].name;
    deref(description, "description") = iterator_kinds()[index].doc;
    iterator_listing().arguments[index].give(num_args, arg_names, arg_type_infos, arg_descriptions);
  });
}

int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys, const char** vals,
                         DataIterHandle* out) {
  return guard([&] {
    give_new<DataIterator>(out, iterator_kinds()[index_of(handle, "handle")],
                           read_attributes(keys, vals, num_param));
  });
}

int MXDataIterFree(DataIterHandle handle) { return free_handle<DataIterator>(handle); }

int MXDataIterBeforeFirst(DataIterHandle handle) {
  return guard([&] { unwrap<DataIterator>(handle, "handle").reset(); });
}

int MXDataIterNext(DataIterHandle handle, int* out) {
  return guard([&] {
    int& has_batch = deref(out, "out");
    has_batch = unwrap<DataIterator>(handle, "handle").next() ? 1 : 0;
  });
}

int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out) {
  return guard([&] { give(batch_of(handle)->data, out); });
}

int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out) {
  return guard([&] { give(batch_of(handle)->label, out); });
}

int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size) {
  return guard([&] {
    const std::vector<uint64_t>& ids = batch_of(handle)->ids;  // the iterator keeps its current batch
    deref(out_index, "out_index") = const_cast<uint64_t*>(ids.data());
    deref(out_size, "out_size") = ids.size();
  });
}

int MXDataIterGetPadNum(DataIterHandle handle, int* pad) {
  return guard([&] { deref(pad, "pad") = batch_of(handle)->pad; });
}

int MXRecordIOWriterCreate(const char* uri, RecordIOHandle* out) {
  return guard([&] { give_new<RecordWriter>(out, read_text(uri, "uri")); });
}

int MXRecordIOWriterCreateIndexed(const char* uri, const char* index_uri, RecordIOHandle* out) {
  return guard(
      [&] { give_new<RecordWriter>(out, read_text(uri, "uri"), read_text(index_uri, "index_uri")); });
}

int MXRecordIOWriterClose(RecordIOHandle handle, int is_complete) {
  return guard([&] {
    auto& writer = unwrap<RecordWriter>(handle, "handle");
    is_complete != 0 ? writer.close() : writer.abandon();
  });
}

int MXRecordIOWriterFree(RecordIOHandle handle) {
  bool awaits_exit = false;
  const int status = guard([&] {
    if (handle == nullptr) return;
    auto& writer = unwrap<RecordWriter>(handle, "handle");
    awaits_exit = writer.awaits_exit();
    if (!awaits_exit) writer.close();
  });
  return awaits_exit || free_handle<RecordWriter>(handle) == 0 ? status : -1;
}

int MXRecordIOWriterWriteRecord(RecordIOHandle handle, const char* buf, size_t size) {
  return guard([&] {
    const std::span bytes = read_list(buf, static_cast<int64_t>(size), "buf");
    unwrap<RecordWriter>(handle, "handle").write({bytes.data(), bytes.size()});
  });
}

int MXRecordIOWriterWriteIndexed(RecordIOHandle handle, const char* key, const char* buf, size_t size,
                                 size_t* pos) {
  return guard([&] {
    const std::span bytes = read_list(buf, static_cast<int64_t>(size), "buf");
    size_t& position = deref(pos, "pos");
    position =
        unwrap<RecordWriter>(handle, "handle").write({bytes.data(), bytes.size()}, read_text(key, "key"));
  });
}

int MXRecordIOWriterTell(RecordIOHandle handle, size_t* pos) {
  return guard([&] { deref(pos, "pos") = unwrap<RecordWriter>(handle, "handle").tell(); });
}

int MXRecordIOReaderCreate(const char* uri, RecordIOHandle* out) {
  return guard([&] { give_new<RecordReader>(out, read_text(uri, "uri")); });
}

int MXRecordIOReaderFree(RecordIOHandle handle) { return free_handle<RecordReader>(handle); }

int MXRecordIOReaderReadRecord(RecordIOHandle handle, const char** buf, size_t* size) {
  return guard([&] {
    const char*& bytes = deref(buf, "buf");
    size_t& count = deref(size, "size");
    const std::string* record = unwrap<RecordReader>(handle, "handle").read();
    bytes = record != nullptr ? record->data() : nullptr;
    count = record != nullptr ? record->size() : 0;
  });
}

int MXRecordIOReaderLoadIndex(RecordIOHandle handle, const char* index_uri, uint32_t* out_size,
                              const char*** out_keys, const uint64_t** out_positions) {
  return guard([&] {
    auto& returned_keys = per_thread([] { return ReturnedTexts(); });
    auto& positions = per_thread([] { return std::vector<uint64_t>(); });
    const InputFile& records = unwrap<RecordReader>(handle, "handle").file();
    std::vector<std::string> keys;
    positions.clear();
    read_index(std::make_shared<InputFile>(read_text(index_uri, "index_uri")), records,
               [&](std::string_view key, uint64_t position) {
                 keys.emplace_back(key);
                 positions.push_back(position);
               });
    deref(out_positions, "out_positions") = positions.data();
    returned_keys.give(std::move(keys), out_size, out_keys);
  });
}

int MXRecordIOReaderSeek(RecordIOHandle handle, size_t pos) {
  return guard([&] { unwrap<RecordReader>(handle, "handle").seek(pos); });
}

int MXRecordIOReaderTell(RecordIOHandle handle, size_t* pos) {
  return guard([&] { deref(pos, "pos") = unwrap<RecordReader>(handle, "handle").tell(); });
}

int MXImageEncode(NDArrayHandle image, const char* format, int quality, size_t* out_size,
                  const char** out_buf) {
  return guard([&] {
    auto& bytes = per_thread([] { return std::string(); });
    bytes = encode_image(unwrap<NDArray>(image, "image"), read_text(format, "format"), quality);
    deref(out_size, "out_size") = bytes.size();
    deref(out_buf, "out_buf") = bytes.data();
  });
}

int MXImageListLoad(const char* fname, uint32_t* out_size, const uint64_t** out_ids,
                    const uint64_t** out_label_starts, const float** out_labels, const char*** out_paths) {
  return guard([&] {
    struct Returned {
      std::vector<uint64_t> ids;
      std::vector<uint64_t> label_starts = {0};
      std::vector<float> labels;
      ReturnedTexts paths;
    };
    auto& list = per_thread([] { return Returned(); });
    list = {};
    std::vector<std::string> paths;
    for (ListedImage& image : read_image_list(read_text(fname, "fname"))) {
      list.ids.push_back(image.id);
      list.labels.insert(list.labels.end(), image.labels.begin(), image.labels.end());
      list.label_starts.push_back(list.labels.size());
      paths.push_back(std::move(image.path));
    }
    deref(out_ids, "out_ids") = list.ids.data();
    deref(out_label_starts, "out_label_starts") = list.label_starts.data();
    deref(out_labels, "out_labels") = list.labels.data();
    list.paths.give(std::move(paths), out_size, out_paths);
  });
}
