#include "image/record_dataset.h"

#include <cstring>
#include <utility>

#include "mx/io/images.h"
#include "mx/io/recordio.h"

namespace mx::io {
namespace {

struct RecordHeader {
  uint32_t label_count;  // 0 if `label` is the one label
  float label;
  uint64_t id;
  uint64_t second_id;
};

ImageRecord parse_record(std::string_view bytes) {
  RecordHeader header{};
  require(bytes.size() >= sizeof(header), "the record has only ", bytes.size(),
          " bytes, too few for an image's header");
  std::memcpy(&header, bytes.data(), sizeof(header));
  bytes.remove_prefix(sizeof(header));
  if (header.label_count == 0) return {header.id, {header.label}, bytes};
  const size_t label_bytes = sizeof(float) * header.label_count;
  require(label_bytes <= bytes.size(), "the record is too short for the ", header.label_count,
          " labels that it announces");
  ImageRecord record{header.id, std::vector<float>(header.label_count), bytes.substr(label_bytes)};
  std::memcpy(record.labels.data(), bytes.data(), label_bytes);
  return record;
}

}  // namespace

void RecordDataset::record_fields(Fields& f) {
  known_augmenter_ = augmenter;
  f("path_imglist", list_path_, "A .lst file whose labels replace those of the records with the same ids.");
  f("path_imgrec", record_paths, "A .rec file, a folder of them, or several between semicolons.");
  f("aug_seq", augmenter, "The augmenter; there is only the default one.");
  f("label_width", label_width, "Labels of each image; for detection, -1 if that varies.");
  f("data_shape", data_shape, "(channels, height, width) of one example, with 1, 3 or 4 channels.")
      .required()
      .at_least(1);
  f("preprocess_threads", batching.threads, "Threads that decode and augment.").at_least(1).at_most(1024);
  f.ignored("verbose", "boolean, optional, default=1");
  share_.fields(f);
  f.ignored("shuffle_chunk_size", "long (non-negative), optional, default=0");
  f("shuffle_chunk_seed", chunk_seed_, "A second seed of the shuffling.");
  f("shuffle", shuffles_, "Shuffle all records of this share in each epoch.");
  f("seed", seed_, "Seed of the shuffling and the augmentation.");
  batching.size_fields(f);
  batching.output_fields(f);
}

void RecordDataset::open_records() {
  require(augmenter == known_augmenter_, "aug_seq must be '", known_augmenter_, "', not '", augmenter, "'");
  require(data_shape.size() == 3 && (data_shape[0] == 1 || data_shape[0] == 3 || data_shape[0] == 4),
          "data_shape must be (channels, height, width) with 1, 3 or 4 channels, not ", data_shape);
  check_image_size(size());
  require(!record_paths.empty(), "attribute path_imgrec is required");
  for (const std::string& path : list_files(record_paths)) {
    // A folder usually holds these beside its records.
    if (path == record_paths || !(path.ends_with(".idx") || path.ends_with(".lst")))
      files_.emplace_back(path);
  }
  require(!files_.empty() && files_.size() < 0xFFFF, record_paths, " must name from 1 to 65534 record files");
  if (!list_path_.empty()) {
    for (ListedImage& image : read_image_list(list_path_)) {
      require(listed_labels_.emplace(image.id, std::move(image.labels)).second, list_path_, " has the id ",
              image.id, " twice");
    }
  }
  if (!index_path.empty()) index_file_ = std::make_shared<InputFile>(index_path);
  if (index_path.empty() && !shuffles_ && share_.parts == 1 && share_.index == 0) return;
  const std::vector<Place> all = find_places();
  const auto [begin, end] = share_.range(all.size());
  places_.emplace(all.data() + begin, all.data() + end);
}

std::optional<RecordDataset::Place> RecordDataset::advance(Place& cursor, std::string* record) const {
  for (; cursor.file < files_.size(); cursor = {cursor.file + 1U, 0}) {
    if (const std::optional<uint64_t> next = read_record(files_[cursor.file], cursor.position, record))
      return std::exchange(cursor, {cursor.file, *next});
  }
  return std::nullopt;
}

std::vector<RecordDataset::Place> RecordDataset::find_places() const {
  std::vector<Place> places;
  if (index_path.empty()) {
    Place cursor{};
    while (const std::optional<Place> place = advance(cursor, nullptr)) places.push_back(*place);
  } else {
    require(files_.size() == 1, "path_imgidx goes with one record file, not ", files_.size());
    read_index(index_file_, files_[0],
               [&](std::string_view /*key*/, uint64_t position) { places.push_back({0, position}); });
    std::ranges::sort(places, {}, [](Place place) -> uint64_t { return place.position; });
  }
  return places;
}

void RecordDataset::rewind(uint64_t pass) {
  cursor_ = {};
  next_place_ = 0;
  if (!shuffles_) return;
  std::ranges::sort(*places_, {},
                    [](Place place) { return std::pair<uint64_t, uint64_t>{+place.file, +place.position}; });
  RandomStream random(key_of_seed(seed_).derive(chunk_seed_).derive(share_.index), pass);
  shuffle(std::span(*places_), random);
}

bool RecordDataset::read(Example& example) {
  if (places_ && next_place_ == places_->size()) return false;
  if (places_) cursor_ = (*places_)[next_place_++];
  const std::optional<Place> place = advance(cursor_, &example.data);
  require(place || !places_, record_paths, " was cut short while it was read");
  if (!place) return false;
  example.file = &files_[place->file].path();
  example.position = place->position;
  return true;
}

void RecordDataset::visit_record(const std::string& file, uint64_t position, std::string_view bytes,
                                 FunctionRef<void(ImageRecord&)> visit) const {
  std::optional<uint64_t> id;
  at_place([&] { return text(file, ", byte ", position, id ? text(", id ", *id) : ""); },
           [&] {
             ImageRecord record = parse_record(bytes);
             id = record.id;
             if (!list_path_.empty()) {
               const auto listed = listed_labels_.find(record.id);
               require(listed != listed_labels_.end(), list_path_, " has no row with this id");
               record.labels = listed->second;
             }
             require(label_width < 0 || std::ssize(record.labels) == label_width, "it has ",
                     record.labels.size(), " labels, but label_width is ", label_width);
             visit(record);
           });
}

void RecordDataset::for_each_record(FunctionRef<void(const ImageRecord&)> visit) const {
  std::string bytes;
  for (Place cursor : find_places()) {
    const Place place = cursor;
    advance(cursor, &bytes);
    visit_record(files_[place.file].path(), place.position, bytes, visit);
  }
}

void RecordDataset::fill(Example& example, Batch& batch, int64_t row) const {
  constexpr uint64_t apart_from_shuffling = uint64_t{1} << 40;
  const RandomKey key =
      key_of_seed(augmentation_seed.value_or(seed_)).derive(apart_from_shuffling + share_.index);
  RandomStream random(key.derive(example.pass), example.serial);
  visit_record(*example.file, example.position, example.data, [&](ImageRecord& record) {
    example.id = record.id;
    fill_row(record, random, row_of(batch.data, row), row_of(batch.label, row));
  });
  std::string().swap(example.data);
}

void InterpolationChoice::fields(Fields& f) {
  f("inter_method", code,
    "0 nearest, 1 bilinear, 2 bicubic, 3 by area, 4 Lanczos, 9 by the sizes, or 10 at random.");
}

void InterpolationChoice::validate() const {
  require((code >= 0 && code <= 4) || code == 9 || code == 10, "inter_method must be 0 to 4, 9 or 10, not ",
          code);
}

Interpolation InterpolationChoice::choose(Size from, Size to, RandomStream& random) const {
  if (code != 9) return static_cast<Interpolation>(code == 10 ? random.below(5) : code);
  if (to.width > from.width && to.height > from.height) return Interpolation::cubic;
  return to.width < from.width && to.height < from.height ? Interpolation::area : Interpolation::linear;
}

Image InterpolationChoice::resize(Image image, Size to, RandomStream& random) const {
  const Interpolation method = choose(image.size, to, random);
  return resized(std::move(image), to, method);
}

}  // namespace mx::io
