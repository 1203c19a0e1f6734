#pragma once

#include "byte_source.h"
#include "byte_writer.h"
#include "mx/formats/array_file.h"

/// \file
/// safetensors: the length of a header, the header, which is JSON, and the values of the tensors.

namespace mx {

bool is_safetensors(std::string_view bytes);

/// The tensors in the order of the header.
ArrayList read_safetensors(ByteSource& source);

/// What in `list` this format cannot hold; empty if there is nothing. Its arrays must have types, and
/// distinct names or none.
std::string safetensors_obstacle(const ArrayList& list);
void write_safetensors(ByteSink sink, const ArrayList& list);

}  // namespace mx
