#include <algorithm>
#include <sstream>

#include "client.h"
#include "targets.h"

namespace fuzz {
namespace {

using namespace client;

constexpr double most_input_elements = 1 << 12;

Handle read_array(std::string_view line) {
  std::istringstream words{std::string(line)};
  std::string keyword;
  std::string dtype;
  std::string storage;
  words >> keyword >> dtype >> storage;
  Sizes shape;
  for (int64_t size = 0; words >> size;) shape.push_back(size);
  words.clear();
  words >> keyword;
  std::vector<double> values;
  for (std::string word; words >> word;) values.push_back(std::strtod(word.c_str(), nullptr));
  if (values.empty() || element_count(shape) > most_input_elements) throw Refusal("no array");
  const Handle dense = invoke("Cast", {array_of(shape, values)}, Settings("dtype=" + dtype))[0];
  return storage == "default" ? dense : invoke("cast_storage", {dense}, Settings("stype=" + storage))[0];
}

}  // namespace

void run_operator(std::string_view input) {
  const std::vector<std::string_view> lines = split(input, "\n");
  const auto has_mode = [&](std::string_view mode) { return std::ranges::count(lines, mode) > 0; };
  // It would read the files of this machine.
  if (lines[0].find("imread") != std::string_view::npos) return;
  int was_numpy_shape = 0;
  call(MXSetIsNumpyShape, has_mode("numpy_shape"), &was_numpy_shape);
  Handles inputs;
  for (const std::string_view line : lines) {
    if (line.starts_with("array ")) inputs.push_back(read_array(line));
    if (line.starts_with("array float") && !line.ends_with(' ')) attach_gradient(inputs.back());
  }
  Handles outputs;
  {
    const Recording recording(has_mode("training"));
    outputs = invoke(std::string(lines[0]), inputs, Settings(input));
  }
  for (const Handle& output : outputs) call(MXNDArrayWaitToRead, output.get());
  call(MXAutogradBackward, outputs.size(), borrow(outputs).data(), nullptr, 0);
}

}  // namespace fuzz
