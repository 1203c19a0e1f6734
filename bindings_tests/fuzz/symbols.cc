#include <array>
#include <fstream>

#include "client.h"
#include "targets.h"

namespace fuzz {
namespace {

using namespace client;

// Larger graphs are right to take long.
constexpr double most_elements = 1 << 14;

Handle reloaded(const Handle& symbol) {
  const char* json = nullptr;
  call(MXSymbolSaveToJSON, symbol.get(), &json);
  Handle again;
  const bool has_loaded = accepts([&] { again = create(MXSymbolFree, MXSymbolCreateFromJSON, json); });
  expect(has_loaded, std::string("a saved symbol loads: ") + MXGetLastError());
  return again;
}

bool is_small(const Handle& symbol) {
  const Handle internals = create(MXSymbolFree, MXSymbolGetInternals, symbol.get());
  const int64_t no_shapes = 0;
  std::array<size_t, 3> counts{};
  std::array<const int*, 3> ranks{};
  std::array<const int64_t**, 3> sizes{};
  int is_complete = 0;
  call(MXSymbolInferShapePartialEx64, internals.get(), 0, nullptr, &no_shapes, nullptr, &counts[0], &ranks[0],
       &sizes[0], &counts[1], &ranks[1], &sizes[1], &counts[2], &ranks[2], &sizes[2], &is_complete);
  for (size_t output = 0; output < counts[1]; ++output) {
    const size_t rank = std::max(0, ranks[1][output]);
    if (element_count({sizes[1][output], rank}) > most_elements) return false;
  }
  return true;
}

void run(const Handle& symbol, bool is_training) {
  const Executor executor(symbol, is_training ? "write" : "null");
  constexpr std::array values = {1.0, 0.5, 0.0, 1.25, 1.75};
  for (const Handle& argument : executor.arguments) fill(argument, values);
  call(MXExecutorForward, executor.handle.get(), is_training);
  const Handles outputs = executor.outputs();
  for (const Handle& output : outputs) bytes_of(output);
  if (is_training) call(MXExecutorBackward, executor.handle.get(), outputs.size(), borrow(outputs).data());
}

}  // namespace

void run_symbol(std::string_view input) {
  const Handle symbol = reloaded(create(MXSymbolFree, MXSymbolCreateFromJSON, std::string(input).c_str()));
  const char* description = nullptr;
  call(MXSymbolPrint, symbol.get(), &description);
  if (!is_small(symbol)) return;
  accepts([&] { run(symbol, false); });
  run(symbol, true);
}

void run_onnx(std::string_view input) {
  std::ofstream("model.onnx", std::ios::binary) << input;
  const Handle model = create(MXModelFree, MXModelLoad, "model.onnx");
  const Handle symbol = reloaded(create(MXSymbolFree, MXModelGetSymbol, model.get()));
  if (!is_small(symbol)) return;
  accepts([&] { call(MXModelSave, model.get(), "copy.onnx"); });
  // A loop is right to run for as long as the file says.
  if (input.find("Loop") != input.npos) return;
  accepts([&] { run(symbol, false); });
  run(symbol, true);
}

}  // namespace fuzz
