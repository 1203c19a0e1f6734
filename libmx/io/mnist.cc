#include <numeric>
#include <utility>

#include "byte_stream.h"
#include "dataset.h"
#include "mx/common/file.h"
#include "mx/io/input_file.h"
#include "mx/kernels/convert.h"

namespace mx::io {
namespace {

constexpr int64_t most_unpacked_gib = 64;

size_t idx_header_size(int rank) { return size_t{4} * (rank + 1); }

Shape read_idx_shape(const std::shared_ptr<const InputFile>& file, int rank, const char* content) {
  const std::string& path = file->path();
  ByteStream stream(file);
  std::string header;
  for (bool has_more = true; has_more && header.size() < 64;) has_more = stream.append_to(header);
  if (header.size() < idx_header_size(rank) ||
      !header.starts_with(std::string{0, 0, 8, static_cast<char>(rank)})) {
    const std::string_view guess = guess_content(header);
    fail(path, " is not an idx file of ", content, guess.empty() ? "" : "; it seems to be ", guess);
  }
  Shape shape;
  for (size_t at = 4; at < idx_header_size(rank); at += 4) {
    int64_t size = 0;
    for (const char byte : header.substr(at, 4)) size = (size << 8) | static_cast<uint8_t>(byte);
    shape.push_back(size);
  }
  const int64_t bytes = at_place([&] { return path; }, [&] { return shape.elements(); });
  require(bytes > 0, path, " is empty: its shape is ", shape);
  require(!stream.is_gzipped() || bytes <= most_unpacked_gib << 30, path, " has shape ", shape,
          ", which unpacks to more than the limit of ", most_unpacked_gib, " GiB");
  return shape;
}

/// An array of bytes in the idx format: a type code and a rank, big-endian sizes, then the values.
class IdxFile {
 public:
  IdxFile(const std::shared_ptr<const InputFile>& file, int rank, const char* content)
      : shape(read_idx_shape(file, rank, content)),
        start_(idx_header_size(rank)),
        file_(InputFile::unpacked(file, start_ + shape.elements())) {
    require(std::cmp_less_equal(start_ + shape.elements(), file_->size()), file->path(),
            " is cut short at byte ", file_->size(), ": its header promises an array of shape ", shape);
  }

  std::string row(uint64_t index) const {
    const size_t size = shape.product(1, shape.rank());
    std::string bytes = file_->read(start_ + (index * size), size);
    require(bytes.size() == size, file_->path(), " was cut short while it was read");
    return bytes;
  }

  Shape shape;

 private:
  size_t start_;
  std::shared_ptr<const InputFile> file_;
};

class MnistDataset final : public Dataset {
 public:
  MnistDataset() { batching.size = 128; }

  void fields(Fields& f) override {
    f("image", image_path_, "The file of images.");
    f("label", label_path_, "The file of labels.");
    f("batch_size", batching.size, "Examples in a batch.").at_least(1);
    f("shuffle", shuffles_, "Shuffle the examples once; every epoch has the same order.");
    f("flat", is_flat_, "Give each image as a vector, instead of (1, height, width).");
    f("seed", seed_, "Seed of the shuffling.");
    f.ignored("silent", "boolean, optional, default=0");
    share_.fields(f);
    batching.output_fields(f);
    // Many programs pass these, which MXNet never had.
    for (const char* name : {"data_shape", "input_shape"}) f.ignored(name, "Shape(tuple)").unlisted();
  }

  void open() override {
    const DType dtype = batching.dtype.value_or(DType::float32);
    require(is_floating(dtype), "pixels are scaled to [0, 1), so dtype cannot be ", dtype);
    const Shape& shape = images_.emplace(std::make_shared<InputFile>(image_path_), 3, "images").shape;
    const int64_t labels = labels_.emplace(std::make_shared<InputFile>(label_path_), 1, "labels").shape[0];
    require(labels == shape[0], image_path_, " has ", shape[0], " images, but ", label_path_, " has ", labels,
            " labels");
    dense_types = {{is_flat_ ? Shape{shape[1] * shape[2]} : shape.with(0, 1), dtype}, {{}, DType::float32}};
    const auto [begin, end] = share_.range(labels);
    order_.resize(end - begin);
    std::iota(order_.begin(), order_.end(), begin);
    RandomStream random(key_of_seed(seed_), 0);
    if (shuffles_) shuffle(std::span(order_), random);
  }

  void rewind(uint64_t /*pass*/) override { next_ = 0; }

  bool read(Example& example) override {
    if (next_ == order_.size()) return false;
    example.id = order_[next_++];
    example.data = images_->row(example.id);
    example.label = labels_->row(example.id);
    return true;
  }

  void fill(Example& example, Batch& batch, int64_t row) const override {
    std::vector<float> pixels(example.data.size());
    std::ranges::transform(example.data, pixels.begin(), [](uint8_t byte) { return byte / 256.0F; });
    convert_elements(pixels.data(), DType::float32, row_of(batch.data, row).data, batch.data.dtype(),
                     std::ssize(pixels));
    *row_of(batch.label, row).as<float>() = static_cast<uint8_t>(example.label[0]);
  }

 private:
  std::string image_path_ = "./train-images-idx3-ubyte";
  std::string label_path_ = "./train-labels-idx1-ubyte";
  bool shuffles_ = true;
  bool is_flat_ = false;
  int seed_ = 0;
  Share share_;

  std::optional<IdxFile> images_;
  std::optional<IdxFile> labels_;
  std::vector<uint32_t> order_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> make_mnist_dataset() { return std::make_unique<MnistDataset>(); }

}  // namespace mx::io
