#pragma once

#include "byte_reader.h"
#include "byte_writer.h"
#include "mx/formats/array_file.h"

namespace mx {

inline bool is_npy(std::string_view bytes) { return bytes.starts_with("\x93NUMPY"); }

/// Reads the header of a `.npy` file, and then its content as one of two kinds.
class NpyReader {
 public:
  explicit NpyReader(ByteSource& source);

  NDArray read_array();
  /// The content if it is a short ASCII string, and otherwise nothing.
  std::optional<std::string> read_word();

 private:
  ByteReader reader_;
  std::string descriptor_;
  Shape shape_;
  bool is_column_major_ = false;
};

/// What comes before the values, or before a string.
std::string npy_header(const View& values);
std::string npy_header_of_word(std::string_view word);

/// What in `list` this format cannot hold; empty if there is nothing. Its arrays must have types.
std::string npy_obstacle(const ArrayList& list);
void write_npy(ByteSink sink, const ArrayList& list);

}  // namespace mx
