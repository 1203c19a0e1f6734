#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

// These need <cstdio>, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "mx/operator/image/codec.h"

#ifndef JCS_EXTENSIONS
#error "libmx needs libjpeg-turbo, not the original libjpeg"
#endif

namespace mx::image {
namespace {

/// libjpeg reports a failure by a call that must not return, and exceptions cannot cross its frames.
class Errors : public jpeg_error_mgr {
 public:
  Errors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = stop;
    emit_message = [](j_common_ptr codec, int level) {
      // After these warnings libjpeg would make up pixels. The others are about harmless oddities.
      constexpr std::array damage = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};
      if (level < 0 && std::ranges::count(damage, codec->err->msg_code) > 0) stop(codec);
    };
  }

  /// Runs calls of libjpeg. They may be left by a jump, so they must own nothing.
  template <class Calls>
  void guard(const char* what, const Calls& calls) {
    if (setjmp(jump_) != 0) fail(what, ": ", message_.data());
    calls();
  }

 private:
  [[noreturn]] static void stop(j_common_ptr codec) {
    auto* errors = static_cast<Errors*>(codec->err);
    errors->format_message(codec, errors->message_.data());
    std::longjmp(errors->jump_, 1);
  }

  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

J_COLOR_SPACE color_space(int64_t channels) {
  if (channels == 1) return JCS_GRAYSCALE;
  return channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
}

/// The orientation tag in the first directory of an EXIF segment, or 0.
int orientation_in(std::string_view segment) {
  if (!segment.starts_with(std::string_view("Exif\0\0", 6))) return 0;
  const std::string_view tiff = segment.substr(6);
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t index = 0; index < bytes && at + bytes <= tiff.size(); ++index)
      value = (value << 8) | static_cast<uint8_t>(tiff[tiff[0] == 'M' ? at + index : at + bytes - 1 - index]);
    return value;
  };
  constexpr size_t orientation_tag = 0x112;
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + (12 * entry);
    if (number(at, 2) == orientation_tag) return static_cast<int>(number(at + 8, 2));
  }
  return 0;
}

// Adobe's files store each ink inverted.
Image from_inks(const Image& inks, int channels) {
  Image image(inks.size, channels);
  for (int64_t y = 0; y < image.size.height; ++y) {
    for (int64_t x = 0; x < image.size.width; ++x) {
      const uint8_t* ink = inks.at(x, y);
      std::array<int, 4> color = {0, 0, 0, 255};
      for (int channel = 0; channel < 3; ++channel) color[channel] = ((ink[channel] * ink[3]) + 127) / 255;
      if (channels == 1) color[0] = ((299 * color[0]) + (587 * color[1]) + (114 * color[2]) + 500) / 1000;
      std::copy_n(color.begin(), std::min(channels, 4), image.at(x, y));
    }
  }
  return image;
}

class Decoder {
 public:
  Decoder() { codec_.err = &errors_; }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&codec_); }

  ImageHeader open(std::string_view bytes, bool reads_exif) {
    guard([&] {
      jpeg_create_decompress(&codec_);
      jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      if (reads_exif) jpeg_save_markers(&codec_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&codec_, TRUE);
    });
    ImageHeader header{{codec_.image_width, codec_.image_height}, codec_.num_components == 1 ? 1 : 3};
    check_image_size(header.size);
    header.starts_with_jfif =
        bytes.substr(2).starts_with("\xFF\xE0") && bytes.substr(6, 5) == std::string_view("JFIF\0", 5);
    for (const auto* marker = codec_.marker_list; marker != nullptr; marker = marker->next) {
      const int found = orientation_in({reinterpret_cast<const char*>(marker->data), marker->data_length});
      if (found < 1 || found > 8) continue;
      header.orientation = found;
      header.has_late_exif = marker != codec_.marker_list;
      break;
    }
    return header;
  }

  Image decode(const Box& box, int channels) {
    const bool has_inks = codec_.num_components == 4;
    codec_.out_color_space = has_inks ? JCS_CMYK : color_space(channels);
    // Colours are smoothed from their neighbours, so a margin keeps the edges as a full decode has them.
    constexpr int64_t margin = 4;
    auto left = static_cast<JDIMENSION>(std::max<int64_t>(box.x - margin, 0));
    auto width = static_cast<JDIMENSION>(
        std::min<int64_t>(box.x + box.size.width + margin, codec_.image_width) - left);
    guard([&] {
      jpeg_start_decompress(&codec_);
      if (width < codec_.output_width) jpeg_crop_scanline(&codec_, &left, &width);
      if (box.y > 0) jpeg_skip_scanlines(&codec_, box.y);
    });
    Image image({width, box.size.height}, codec_.output_components);
    guard([&] {
      constexpr int64_t most_rows = 16;
      for (int64_t y = 0; y < box.size.height;) {
        std::array<JSAMPROW, most_rows> rows{};
        const int64_t count = std::min(most_rows, box.size.height - y);
        for (int64_t row = 0; row < count; ++row) rows[row] = image.row(y + row);
        const JDIMENSION done = jpeg_read_scanlines(&codec_, rows.data(), count);
        if (done == 0) ERREXIT(&codec_, JERR_INPUT_EOF);
        y += done;
      }
    });
    image.crop({box.x - left, 0, box.size});
    if (has_inks) return from_inks(image, channels);
    return image;
  }

 private:
  template <class Calls>
  void guard(const Calls& calls) {
    errors_.guard("the JPEG image is damaged", calls);
  }

  Errors errors_;
  jpeg_decompress_struct codec_{};
};

struct Encoder {
  Encoder() { codec.err = &errors; }
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() {
    if (bytes != nullptr) codec.dest->term_destination(&codec);  // makes `bytes` the latest buffer
    jpeg_destroy_compress(&codec);
    std::free(bytes);
  }

  Errors errors;
  jpeg_compress_struct codec{};
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
};

}  // namespace

ImageHeader read_jpeg_header(std::string_view bytes) { return Decoder().open(bytes, true); }

Image decode_jpeg(std::string_view bytes, int channels, CropChooser choose) {
  Decoder decoder;
  const Size size = decoder.open(bytes, false).size;
  const Box box = choose(size);
  if (bytes.ends_with("\xFF\xD9")) return decoder.decode(box, channels);
  // Without its end marker it may be cut short, which must show whatever part is wanted.
  Image image = decoder.decode({0, 0, size}, channels);
  image.crop(box);
  return image;
}

std::string encode_jpeg(const Pixels<uint8_t>& image, int quality) {
  Encoder encoder;
  jpeg_compress_struct& codec = encoder.codec;
  encoder.errors.guard("cannot encode the image as JPEG", [&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &encoder.bytes, &encoder.size);
    codec.image_width = image.size.width;
    codec.image_height = image.size.height;
    codec.input_components = static_cast<int>(image.channels);
    codec.in_color_space = color_space(image.channels);
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, quality, TRUE);
    jpeg_start_compress(&codec, TRUE);
    for (int64_t y = 0; y < image.size.height; ++y) {
      JSAMPROW row = image.row(y);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  return {reinterpret_cast<const char*>(encoder.bytes), encoder.size};
}

}  // namespace mx::image
