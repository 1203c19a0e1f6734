#include <fstream>

#include "client.h"
#include "targets.h"

namespace fuzz {
namespace {

using namespace client;

constexpr int most_batches = 8;

/// Writes the input's files into the working folder, and returns its settings.
std::string_view unpack(std::string_view input) {
  std::vector<std::string_view> parts = split(input, "\n#file\n");
  parts.resize(3);
  // The settings must not reach other folders, or write a mean image that later inputs would find.
  for (const std::string_view forbidden : {"/", "..", "mean_img"}) {
    if (parts[0].find(forbidden) != std::string_view::npos) throw Refusal("it names another file");
  }
  std::ofstream("a", std::ios::binary) << parts[1];
  std::ofstream("b", std::ios::binary) << parts[2];
  return parts[0];
}

void iterate(std::string_view settings, std::string_view kind) {
  if (!settings.starts_with(kind)) return;
  const Handle iterator = create_iterator(split(settings, "\n")[0], Settings(settings));
  for (int count = 0; count < most_batches; ++count) {
    accepts([&] {
      const Handles batch = next_batch(iterator);
      for (const Handle& array : batch) call(MXNDArraySyncCheckFormat, array.get(), true);
      if (batch.empty()) call(MXDataIterBeforeFirst, iterator.get());
    });
  }
}

void read_records(size_t start) {
  const Handle reader = create(MXRecordIOReaderFree, MXRecordIOReaderCreate, "a");
  call(MXRecordIOReaderSeek, reader.get(), start);
  const char* record = "";
  for (size_t size = 0; record != nullptr;) call(MXRecordIOReaderReadRecord, reader.get(), &record, &size);
}

}  // namespace

void read_csv(std::string_view input) { iterate(unpack(input), "CSVIter"); }

void read_libsvm(std::string_view input) { iterate(unpack(input), "LibSVMIter"); }

void read_mnist(std::string_view input) { iterate(unpack(input), "MNISTIter"); }

void read_recordio(std::string_view input) {
  const std::string_view settings = unpack(input);
  accepts([] { read_records(0); });
  accepts([&] { read_records(settings.size()); });
  iterate(settings, "Image");
}

}  // namespace fuzz
