#include <png.h>

#include <array>
#include <cstdio>

#include "mx/operator/image/codec.h"

namespace mx::image {
namespace {

/// libpng's state for one image. It reports a failure by a jump, as exceptions cannot cross its frames.
class Codec {
 public:
  enum class Direction : uint8_t { reading, writing };

  explicit Codec(Direction direction) : is_reading_(direction == Direction::reading) {
    const auto create = is_reading_ ? png_create_read_struct : png_create_write_struct;
    png = create(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {});
    if (png == nullptr) throw std::bad_alloc();
    info = png_create_info_struct(png);
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() {
    is_reading_ ? png_destroy_read_struct(&png, &info, nullptr) : png_destroy_write_struct(&png, &info);
  }

  /// Runs calls of libpng. They may be left by a jump, so they must own nothing.
  template <class Calls>
  void guard(const Calls& calls) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) != 0)
      fail(is_reading_ ? "the PNG image is damaged: " : "cannot encode the image as PNG: ", message_.data());
    calls();
  }

  ImageHeader open(std::string_view bytes) {
    unread_ = bytes;
    guard([&] {
      png_set_read_fn(png, &unread_, take_bytes);
      // Nobody reads the text, of which a small file can unpack to gigabytes.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                                  reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0sPLT"), 3);
      png_read_info(png, info);
    });
    const Size size{png_get_image_width(png, info), png_get_image_height(png, info)};
    check_image_size(size);
    constexpr int64_t most_pixels_per_byte = int64_t{8} * 1032;  // one bit each, and deflate at its best
    require(size.width * size.height / most_pixels_per_byte <= std::ssize(bytes),
            "the PNG image is damaged: it is cut short, since ", bytes.size(), " bytes cannot hold ",
            size.width, " x ", size.height, " pixels");
    const int type = png_get_color_type(png, info);
    const bool has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0;
    const int colors = (type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1;
    return {
        .size = size, .channels = has_alpha ? 4 : colors, .has_16_bits = png_get_bit_depth(png, info) == 16};
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void stop(png_structp png, png_const_charp message) {
    auto& kept = static_cast<Codec*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void take_bytes(png_structp png, png_bytep target, size_t count) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), count));
  }

  bool is_reading_;
  std::string_view unread_;
  std::array<char, 200> message_{};
};

void append_output(png_structp png, png_bytep bytes, size_t count) {
  bool has_room = true;
  try {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
  } catch (const std::bad_alloc&) {
    has_room = false;
  }
  if (!has_room) png_error(png, "out of memory");
}

}  // namespace

ImageHeader read_png_header(std::string_view bytes) { return Codec(Codec::Direction::reading).open(bytes); }

Image decode_png(std::string_view bytes, int channels) {
  Codec codec(Codec::Direction::reading);
  Image image(codec.open(bytes).size, channels);
  codec.guard([&, png = codec.png] {
    png_set_expand(png);
    png_set_strip_16(png);
    const bool has_color = (png_get_color_type(png, codec.info) & PNG_COLOR_MASK_COLOR) != 0;
    if (channels == 1 && has_color) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    if (channels > 1 && !has_color) png_set_gray_to_rgb(png);
    channels == 4 ? png_set_add_alpha(png, 255, PNG_FILLER_AFTER) : png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, codec.info);
    if (png_get_rowbytes(png, codec.info) != static_cast<size_t>(image.stride))
      png_error(png, "unknown pixel format");
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.size.height; ++y) png_read_row(png, image.row(y), nullptr);
    }
    png_read_end(png, nullptr);
  });
  return image;
}

std::string encode_png(const Pixels<uint8_t>& image, int compression) {
  constexpr std::array types = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGBA};
  std::string bytes;
  Codec codec(Codec::Direction::writing);
  codec.guard([&, png = codec.png] {
    png_set_write_fn(png, &bytes, append_output, [](png_structp) {});
    png_set_compression_level(png, compression);
    png_set_IHDR(png, codec.info, image.size.width, image.size.height, 8, types[image.channels - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, codec.info);
    for (int64_t y = 0; y < image.size.height; ++y) png_write_row(png, image.row(y));
    png_write_end(png, nullptr);
  });
  return bytes;
}

}  // namespace mx::image
