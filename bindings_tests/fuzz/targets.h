#pragma once

#include <string_view>

/// \file
/// Each target gives one input to the library, and may throw client::Refusal. seeds.py writes samples.

namespace fuzz {

/// The bytes of a file. Each takes only its own format, so that a run does not drift to an easier one.
void load_params(std::string_view input);
void load_numpy(std::string_view input);
void load_safetensors(std::string_view input);

/// Symbol JSON whose variables carry their shapes.
void run_symbol(std::string_view input);

/// The bytes of an ONNX file.
void run_onnx(std::string_view input);

/// An operator's name, then lines of "key=value", of "array DTYPE STORAGE SIZE... : VALUE..." and of modes.
void run_operator(std::string_view input);

/// An iterator's name and lines of "key=value"; then the files "a" and "b", each after a line "#file".
void read_csv(std::string_view input);
void read_libsvm(std::string_view input);
void read_mnist(std::string_view input);
void read_recordio(std::string_view input);

}  // namespace fuzz
