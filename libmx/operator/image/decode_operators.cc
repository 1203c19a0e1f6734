#include <algorithm>
#include <filesystem>

#include "mx/common/file.h"
#include "mx/graph/graph.h"
#include "mx/graph/registry.h"
#include "mx/operator/declare.h"
#include "mx/operator/image/codec.h"

namespace mx::image {
namespace {

struct Decoding {
  int flag = 1;
  bool to_rgb = true;
  std::optional<bool> upright;

  void fields(Fields& f) {
    f("flag", flag, "0 for grey, 1 for colour, or -1 for the channels that the file has.").at_least(-1);
    f("to_rgb", to_rgb, "Give colours as RGB, and not as BGR.");
    f("upright", upright,
      "Turn a JPEG as its EXIF data says. By default that is done as in MXNet: unless it starts with a JFIF "
      "segment, or `flag` is -1.")
        .unlisted();
  }

  Turning turning() const {
    if (upright) return *upright ? Turning::all : Turning::none;
    return flag < 0 ? Turning::none : Turning::as_imdecode;
  }

  Shape shape_of(std::string_view bytes) const {
    const ImageHeader header = read_image_header(bytes);
    require(flag >= 0 || !header.has_16_bits,
            "the PNG image has 16 bits a channel, which uint8 cannot hold as they are; flag 0 or 1 scales "
            "them to 8 bits");
    const int64_t channels = flag < 0 ? header.channels : (flag == 0 ? 1 : 3);
    const auto [width, height] = header.size;
    const bool is_sideways = orientation_to_apply(header, turning()) >= 5;
    return is_sideways ? Shape{width, height, channels} : Shape{height, width, channels};
  }

  void decode(std::string_view bytes, const View& out) const {
    require(shape_of(bytes) == out.shape, "the image no longer has shape ", out.shape);
    const auto channels = static_cast<int>(out.shape[2]);
    const Image image = decode_image(bytes, channels, turning());
    const Pixels<uint8_t> target{out.as<uint8_t>(), image.size, channels};
    for (int64_t y = 0; y < image.size.height; ++y)
      std::copy_n(image.row(y), image.row_length(), target.row(y));
    if (to_rgb || channels == 1) return;
    const int64_t count = out.elements();
    for (int64_t at = 0; at < count; at += channels) std::swap(target.data[at], target.data[at + 2]);
  }
};

struct Decode : Decoding {
  void infer(Inference& io) const { io.set_output(0, Shape::of_rank(3)); }
  void infer_dtypes(Inference& io) const {
    io.expect_dtype(0, DType::uint8);
    io.set_output_dtype(0, DType::uint8);
  }

  Value expand(const Call& c) const {
    const std::vector<double> values = c.graph.read(c.in[0]);
    std::string bytes(values.size(), '\0');
    std::ranges::transform(values, bytes.begin(), [](double value) { return static_cast<uint8_t>(value); });
    return call("_internal_decode_image", c.in, with(c.attributes, {{"shape", shape_of(bytes)}}));
  }
};

struct DecodeToShape : Decoding {
  Dims shape;

  void fields(Fields& f) {
    Decoding::fields(f);
    f("shape", shape, "The shape that the image has.").required().at_least(1);
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void infer_dtypes(Inference& io) const { Decode().infer_dtypes(io); }
  void run(const KernelCall& call) const { decode({call.input<char>(0), call.in[0].bytes()}, call.out[0]); }
};

struct Reading : Decoding {
  std::string path;

  void fields(Fields& f) {
    f("filename", path, "A JPEG or PNG file.").required();
    Decoding::fields(f);
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::uint8); }
};

/// An operator may be kept and called many times, so each call makes a Snapshot of its own.
struct Read : Reading {
  void infer(Inference& io) const { io.set_output(0, Shape::of_rank(3)); }
  Values expand(const Call& c) const {
    return c.graph.apply(Registry::get().at("_internal_image_snapshot").create(c.attributes), {});
  }
};

/// Reads its file when it is made, as that may be gone by the time that its task runs.
struct Snapshot : Reading {
  std::string bytes;
  Shape shape;

  void validate() {
    // A pipe would keep the caller waiting for its writer.
    std::error_code unknown;
    require(!std::filesystem::is_other(local_path(path), unknown), "cannot read ", path,
            ": it is not a regular file");
    bytes = read_file(path, is_image);
    shape = at_place([&] { return path; }, [&] { return shape_of(bytes); });
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void run(const KernelCall& call) const {
    at_place([&] { return path; }, [&] { decode(bytes, call.out[0]); });
  }
};

const Family family([] {
  declare<Decode>("_cvimdecode", "Decodes the bytes of a JPEG or PNG file to (height, width, channel).")
      .aliases({"_npi_cvimdecode"})
      .inputs({"buf"})
      .reads_values();
  declare<DecodeToShape>("_internal_decode_image", "`_cvimdecode`, once the shape is known.");
  declare<Read>("_cvimread", "Reads a JPEG or PNG file as (height, width, channel).")
      .aliases({"_npi_cvimread"})
      .inputs({})
      .reads_values();
  declare<Snapshot>("_internal_image_snapshot", "`_cvimread` of the file as it is now.").inputs({});
});

}  // namespace
}  // namespace mx::image
