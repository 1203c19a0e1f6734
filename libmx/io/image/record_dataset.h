#pragma once

#include <deque>
#include <unordered_map>

#include "dataset.h"
#include "mx/io/input_file.h"
#include "mx/operator/image/geometry.h"

namespace mx::io {

using namespace image;

/// An image record, taken apart.
struct ImageRecord {
  uint64_t id = 0;
  std::vector<float> labels;
  std::string_view image;
};

/// What the iterators over image records share: the files, the order of records, and their labels.
class RecordDataset : public Dataset {
 public:
  void rewind(uint64_t pass) final;
  bool read(Example& example) final;
  void fill(Example& example, Batch& batch, int64_t row) const final;

 protected:
  RecordDataset() { batching.threads = 4; }

  void record_fields(Fields& f);
  void open_records();
  /// Calls `visit` on every record of every share. A failure gets the record's place.
  void for_each_record(FunctionRef<void(const ImageRecord&)> visit) const;
  virtual void fill_row(ImageRecord& record, RandomStream& random, const View& data,
                        const View& label) const = 0;

  int channels() const { return static_cast<int>(data_shape[0]); }
  Size size() const { return {data_shape[2], data_shape[1]}; }

  std::string record_paths;
  std::string index_path;
  std::string augmenter;  ///< Starts as the one name that is accepted.
  Dims data_shape;
  int label_width = 1;
  std::optional<int> augmentation_seed;

 private:
  /// A byte of one of the files. Small, as shuffling keeps one for each record.
  struct Place {
    uint64_t file : 16;
    uint64_t position : 48;
  };

  /// Moves `cursor` past the next record, whose place it returns; nothing after the last file.
  std::optional<Place> advance(Place& cursor, std::string* record) const;
  std::vector<Place> find_places() const;
  void visit_record(const std::string& file, uint64_t position, std::string_view bytes,
                    FunctionRef<void(ImageRecord&)> visit) const;

  std::string list_path_;
  std::string known_augmenter_;
  Share share_;
  bool shuffles_ = false;
  int seed_ = 0;
  int chunk_seed_ = 0;

  std::deque<InputFile> files_;
  std::shared_ptr<const InputFile> index_file_;
  std::unordered_map<uint64_t, std::vector<float>> listed_labels_;
  // Without an index, shares or shuffling, the files are simply read from start to end.
  std::optional<std::vector<Place>> places_;
  size_t next_place_ = 0;
  Place cursor_{};
};

/// The setting `inter_method`: an Interpolation, 9 to choose by the sizes, or 10 for a random one.
struct InterpolationChoice {
  int code = 1;

  void fields(Fields& f);
  void validate() const;
  Interpolation choose(Size from, Size to, RandomStream& random) const;
  Image resize(Image image, Size to, RandomStream& random) const;
};

}  // namespace mx::io
