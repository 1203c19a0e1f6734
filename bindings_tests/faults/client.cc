#include "client.h"

#include <cstdio>
#include <cstdlib>

namespace client {
namespace {

constexpr int float64_code = 1;

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace

void expect(bool condition, std::string_view what) {
  if (condition) return;
  std::fprintf(stderr, "This does not hold: %s\n", std::string(what).c_str());
  std::abort();
}

Handle own(void* handle, int (*free)(void*)) {
  return {handle,
          [free](void* owned) { expect(accepts([&] { call(free, owned); }), "freeing never fails"); }};
}

Handles own_arrays(NDArrayHandle* handles, size_t count) {
  Handles owned;
  for (NDArrayHandle handle : std::span(handles, count)) owned.push_back(own(handle, MXNDArrayFree));
  return owned;
}

std::vector<void*> borrow(const Handles& handles) {
  std::vector<void*> borrowed;
  for (const Handle& handle : handles) borrowed.push_back(handle.get());
  return borrowed;
}

std::vector<std::string_view> split(std::string_view whole, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = whole.find(separator)) != std::string_view::npos;) {
    parts.push_back(whole.substr(0, end));
    whole.remove_prefix(end + separator.size());
  }
  parts.push_back(whole);
  return parts;
}

Settings::Settings(std::string_view lines) {
  for (const std::string_view line : split(lines, "\n")) {
    const size_t sign = line.find('=');
    if (sign == std::string_view::npos) continue;
    keys_.emplace_back(line.substr(0, sign));
    values_.emplace_back(line.substr(sign + 1));
  }
}

std::vector<const char*> Settings::keys() const { return pointers_to(keys_); }

std::vector<const char*> Settings::values() const { return pointers_to(values_); }

Handles invoke(const std::string& op, const Handles& inputs, const Settings& settings,
               const Handles& outputs) {
  OpHandle creator = nullptr;
  call(NNGetOpHandle, op.c_str(), &creator);
  std::vector<void*> targets = borrow(outputs);
  int count = static_cast<int>(targets.size());
  NDArrayHandle* results = targets.empty() ? nullptr : targets.data();
  call(MXImperativeInvoke, creator, inputs.size(), borrow(inputs).data(), &count, &results, settings.size(),
       settings.keys().data(), settings.values().data());
  return outputs.empty() ? own_arrays(results, count) : outputs;
}

Sizes shape_of(const Handle& array) {
  int rank = 0;
  const int64_t* sizes = nullptr;
  call(MXNDArrayGetShapeEx64, array.get(), &rank, &sizes);
  return rank > 0 ? Sizes(sizes, sizes + rank) : Sizes();
}

double element_count(std::span<const int64_t> shape) {
  double count = 1;
  for (const int64_t size : shape) {
    if (size <= 0) return 0;
    count *= static_cast<double>(size);
  }
  return count;
}

Handle array_of(const Sizes& shape, std::span<const double> values) {
  int was_numpy_shape = 0;
  call(MXSetIsNumpyShape, 1, &was_numpy_shape);
  void* handle = nullptr;
  const bool exists = accepts(
      [&] { call(MXNDArrayCreateEx64, shape.data(), shape.size(), MX_CPU, 0, 0, float64_code, &handle); });
  call(MXSetIsNumpyShape, was_numpy_shape, &was_numpy_shape);
  if (!exists) throw Refusal(MXGetLastError());
  Handle array = own(handle, MXNDArrayFree);
  std::vector<double> repeated(static_cast<size_t>(element_count(shape)));
  for (size_t index = 0; index < repeated.size(); ++index) repeated[index] = values[index % values.size()];
  call(MXNDArraySyncCopyFromCPU, handle, repeated.data(), repeated.size());
  return array;
}

void fill(const Handle& array, std::span<const double> values) {
  invoke("_copyto", {array_of(shape_of(array), values)}, {}, {array});
}

std::string bytes_of(const Handle& array) {
  size_t size = 0;
  const char* bytes = nullptr;
  call(MXNDArraySaveRawBytes, array.get(), &size, &bytes);
  return {bytes, size};
}

Handle attach_gradient(const Handle& array) {
  const Handles gradient = invoke("zeros_like", {array});
  uint32_t request = MX_GRAD_WRITE;
  call(MXAutogradMarkVariables, 1, borrow({array}).data(), &request, borrow(gradient).data());
  return gradient[0];
}

Recording::Recording(bool is_training) {
  int before = 0;
  MXAutogradSetIsRecording(1, &before);
  MXAutogradSetIsTraining(is_training ? 1 : 0, &before);
}

Recording::~Recording() {
  int before = 0;
  MXAutogradSetIsRecording(0, &before);
  MXAutogradSetIsTraining(0, &before);
}

Executor::Executor(const Handle& symbol, const char* gradient_request) {
  const uint32_t no_shapes = 0;
  int no_buffers = -1;
  const char** buffer_names = nullptr;
  uint32_t argument_count = 0;
  uint32_t state_count = 0;
  NDArrayHandle *buffers = nullptr, *in_args = nullptr, *arg_grads = nullptr, *aux_states = nullptr;
  handle = create(MXExecutorFree, MXExecutorSimpleBindEx64, symbol.get(), MX_CPU, 0, 0, nullptr, nullptr,
                  nullptr, 0, nullptr, &gradient_request, 0, nullptr, nullptr, &no_shapes, 0, nullptr,
                  nullptr, 0, nullptr, nullptr, 0, nullptr, &no_buffers, nullptr, nullptr, &buffer_names,
                  &buffers, &argument_count, &in_args, &arg_grads, &state_count, &aux_states, nullptr);
  arguments = own_arrays(in_args, argument_count);
  gradients = own_arrays(arg_grads, argument_count);
  states = own_arrays(aux_states, state_count);
}

Handles Executor::outputs() const {
  uint32_t count = 0;
  NDArrayHandle* arrays = nullptr;
  call(MXExecutorOutputs, handle.get(), &count, &arrays);
  return own_arrays(arrays, count);
}

Handle create_iterator(std::string_view name, const Settings& settings) {
  uint32_t count = 0;
  DataIterCreator* creators = nullptr;
  call(MXListDataIters, &count, &creators);
  for (DataIterCreator creator : std::span(creators, count)) {
    const char *own_name = nullptr, *doc = nullptr, **names = nullptr, **types = nullptr, **docs = nullptr;
    uint32_t argument_count = 0;
    call(MXDataIterGetIterInfo, creator, &own_name, &doc, &argument_count, &names, &types, &docs);
    if (name == own_name) {
      return create(MXDataIterFree, MXDataIterCreateIter, creator, settings.size(), settings.keys().data(),
                    settings.values().data());
    }
  }
  throw Refusal("there is no such iterator");
}

Handles next_batch(const Handle& iterator) {
  int has_batch = 0;
  call(MXDataIterNext, iterator.get(), &has_batch);
  if (has_batch == 0) return {};
  const Handle data = create(MXNDArrayFree, MXDataIterGetData, iterator.get());
  return {data, create(MXNDArrayFree, MXDataIterGetLabel, iterator.get())};
}

uint64_t settle() {
  accepts([] { call(MXNDArrayWaitAll); });
  uint64_t used = 0;
  uint64_t peak = 0;
  uint64_t cached = 0;
  call(MXStorageGetStatistics, MX_CPU, 0, &used, &peak, &cached);
  return used;
}

}  // namespace client
