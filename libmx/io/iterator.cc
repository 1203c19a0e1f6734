#include "mx/io/iterator.h"

#include <cstdio>

#include "prefetcher.h"

namespace mx::io {
namespace {

Attributes without_unknown(const char* name, Attributes attributes, const Fields& fields) {
  std::erase_if(attributes, [&](const Attribute& attribute) {
    const bool is_known = std::ranges::count(fields.all(), std::string_view(attribute.key), &Field::name) > 0;
    if (!is_known) std::fprintf(stderr, "libmx: %s has no attribute '%s'\n", name, attribute.key.c_str());
    return !is_known;
  });
  return attributes;
}

}  // namespace

std::span<const IteratorKind> iterator_kinds() {
  const auto images = [](std::optional<DType> dtype) {
    return [dtype] { return make_image_dataset(dtype); };
  };
  static const auto* const kinds = new std::vector<IteratorKind>{
      {"CSVIter", "Reads rows of numbers from delimited text.", make_csv_dataset},
      {"ImageDetRecordIter", "Reads images and their boxes from RecordIO files, and augments both.",
       make_detection_dataset},
      {"ImageRecordIter_v1", "Another name for ImageRecordIter.", images({})},
      {"ImageRecordUInt8Iter_v1", "Another name for ImageRecordUInt8Iter.", images(DType::uint8)},
      {"ImageRecordIter", "Reads images from RecordIO files, and augments and normalises them.", images({})},
      {"ImageRecordUInt8Iter", "ImageRecordIter with dtype uint8.", images(DType::uint8)},
      {"ImageRecordInt8Iter", "ImageRecordIter with dtype int8.", images(DType::int8)},
      {"LibSVMIter", "Reads sparse rows in LibSVM's text format.", make_libsvm_dataset},
      {"MNISTIter", "Reads images and labels in MNIST's idx format, gzipped or not.", make_mnist_dataset},
  };
  return *kinds;
}

std::vector<Definition::Argument> IteratorKind::describe() const {
  const std::unique_ptr<Dataset> dataset = make_dataset();
  Fields fields;
  dataset->fields(fields);
  std::vector<Definition::Argument> arguments;
  for (const Field& field : fields.all()) {
    if (field.is_listed()) arguments.push_back({field.name(), field.type_info(), field.doc()});
  }
  return arguments;
}

DataIterator::DataIterator(const IteratorKind& kind, const Attributes& attributes) : name_(kind.name) {
  std::unique_ptr<Dataset> dataset = kind.make_dataset();
  at_place([&] { return name_; },
           [&] {
             Fields fields;
             dataset->fields(fields);
             const bool is_strict = find_attribute(attributes, "__strict__") != nullptr;
             fields.parse(is_strict ? attributes : without_unknown(name_, attributes, fields));
             dataset->open();
           });
  prefetcher_ = std::make_unique<Prefetcher>(std::move(dataset));
}

DataIterator::~DataIterator() = default;

void DataIterator::reset() { prefetcher_->reset(); }

bool DataIterator::next() {
  return at_place([&] { return name_; }, [&] { return prefetcher_->next(); });
}

std::shared_ptr<const Batch> DataIterator::current() const {
  std::shared_ptr<const Batch> batch = prefetcher_->current();
  require(batch != nullptr, name_, ": there is no current batch; move to the next one first");
  return batch;
}

}  // namespace mx::io
