#include "frame.h"

#include "../handles.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"

namespace mx::plugin {
namespace {

template <class Body>
int serve(MXPluginCall* call, const Body& body) noexcept {
  auto& frame = static_cast<Frame&>(*call);
  try {
    body(frame);
    return 0;
  } catch (const std::exception& error) {
    frame.note_failure(error.what(), false);
  } catch (...) {
    frame.note_failure("it threw an exception of an unknown type", false);
  }
  return -1;
}

int note_failure(MXPluginCall* call, const char* message) {
  static_cast<Frame&>(*call).note_failure(message == nullptr ? "" : message, true);
  return -1;
}

int set_shape(MXPluginCall* call, const MXPluginTensor* tensor, int ndim, const int64_t* shape) {
  return serve(call, [&](Frame& frame) {
    const std::span<const int64_t> sizes = read_list(shape, ndim, "shape");
    frame.set_shape(deref(tensor, "tensor").id, Shape(sizes.begin(), sizes.end()));
  });
}

int set_dtype(MXPluginCall* call, const MXPluginTensor* tensor, int dtype) {
  return serve(call, [&](Frame& frame) {
    if (dtype != MX_PLUGIN_ANY_DTYPE) frame.set_dtype(deref(tensor, "tensor").id, dtype_from_code(dtype));
  });
}

int scratch(MXPluginCall* call, int64_t bytes, void** out) {
  return serve(call, [&](Frame& frame) { deref(out, "out") = frame.scratch(bytes); });
}

int run_in_parallel(MXPluginCall* call, int64_t count, int64_t item_cost,
                    int (*body)(void*, int64_t, int64_t), void* context) {
  return serve(call, [&](Frame& /*frame*/) {
    require(body != nullptr, "argument body is NULL");
    parallel_for(count, item_cost, [&](int64_t begin, int64_t end) {
      require(body(context, begin, end) == 0, "the body of parallel_for failed");
    });
  });
}

int draw(MXPluginCall* call, int distribution, int64_t first, int64_t count, double* out) {
  return serve(call, [&](Frame& frame) {
    require(frame.random.has_value(),
            "only the forward pass of an operator that is declared random may draw");
    require(distribution == MX_PLUGIN_UNIFORM || distribution == MX_PLUGIN_NORMAL,
            "there is no distribution ", distribution);
    for (double& number : read_list(out, count, "out")) {
      RandomStream stream(frame.random->derive(distribution), first++);
      number = distribution == MX_PLUGIN_UNIFORM ? stream.uniform() : stream.normal();
    }
  });
}

int invoke(MXPluginCall* call, const char* op_name, int num_inputs, const MXPluginTensor* inputs,
           int num_attributes, const char* const* keys, const char* const* values, int* num_outputs,
           const MXPluginTensor** outputs) {
  return serve(call, [&](Frame& frame) {
    Dims ids;
    for (const MXPluginTensor& input : read_list(inputs, num_inputs, "inputs")) ids.push_back(input.id);
    const std::span results =
        frame.invoke(read_text(op_name, "op_name"), ids, read_attributes(keys, values, num_attributes));
    deref(num_outputs, "num_outputs") = static_cast<int>(results.size());
    deref(outputs, "outputs") = results.data();
  });
}

int assign(MXPluginCall* call, const MXPluginTensor* target, const MXPluginTensor* source) {
  return serve(call,
               [&](Frame& frame) { frame.assign(deref(target, "target").id, deref(source, "source").id); });
}

int read(MXPluginCall* call, const MXPluginTensor* tensor, const void** out) {
  return serve(call, [&](Frame& frame) { deref(out, "out") = frame.read(deref(tensor, "tensor").id); });
}

int tell_instruction_set(MXPluginCall* call, int* out) {
  static_assert(static_cast<int>(InstructionSet::avx2) == MX_PLUGIN_AVX2 &&
                static_cast<int>(InstructionSet::avx512) == MX_PLUGIN_AVX512);
  return serve(call, [&](Frame& /*frame*/) { deref(out, "out") = static_cast<int>(instruction_set()); });
}

constexpr MXPluginHost services = {sizeof(MXPluginHost), note_failure, set_shape, set_dtype, scratch,
                                   run_in_parallel,      draw,         invoke,    assign,    read,
                                   tell_instruction_set};

}  // namespace

Settings::Settings(const Description& operator_description, std::vector<Setting> parsed)
    : description(operator_description), parsed_(std::move(parsed)), values_(description.values_of(parsed_)) {
  if (description.raw.create_settings == nullptr) return;
  Frame frame(*this);
  frame.run(description.raw.create_settings);
  own_ = frame.settings;
}

Settings::~Settings() {
  if (description.raw.destroy_settings != nullptr) description.raw.destroy_settings(own_);
}

Frame::Frame(const Settings& given, bool training)
    : MXPluginCall{sizeof(MXPluginCall), training ? 1 : 0, &services, given.values_.data(), given.own_},
      description(given.description) {}

MXPluginTensor Frame::tensor(int64_t id, const Shape& shape, DType dtype, void* data, NDArrayHandle handle) {
  const bool is_known = shape.is_known();
  return {data,
          handle,
          shape.data(),
          is_known ? shape.elements() : -1,
          is_known ? shape.rank() : -1,
          static_cast<int>(dtype),
          id};
}

void Frame::add(const Shape& shape, DType dtype, void* data, NDArrayHandle handle) {
  tensors_.push_back(tensor(std::ssize(tensors_), shape, dtype, data, handle));
}

void Frame::run(MXPluginFunction function) {
  require(function != nullptr, "it has no backward kernel for ",
          tensors_.empty() ? DType::unknown : leading_dtype());
  if (!tensors_.empty()) {
    inputs = tensors_.data();
    outputs = inputs + description.raw.num_inputs;
  }
  if (tensors_.size() > description.all_ports.size()) {
    out_grads = outputs + description.raw.num_outputs;
    in_grads = out_grads + description.raw.num_outputs;
  }
  if (function(this) != 0) fail(failure_.empty() ? "it failed without saying why" : failure_);
}

void Frame::set_shape(int64_t /*id*/, const Shape& /*shape*/) { fail("only inference may set a shape"); }

void Frame::set_dtype(int64_t /*id*/, DType /*dtype*/) { fail("only inference may set a dtype"); }

std::span<const MXPluginTensor> Frame::invoke(
    std::string_view name, std::span<const int64_t> /*ids*/,
    Attributes /*attributes*/) {  // NOLINT(*-unnecessary-value-param)
  fail("only a gradient rule or an operator that takes arrays may call ", name);
}

void Frame::assign(int64_t /*target*/, int64_t /*source*/) {
  fail("only a gradient rule or an operator that takes arrays may assign");
}

const void* Frame::read(int64_t /*id*/) { fail("only an operator that takes arrays may wait for values"); }

void* Frame::scratch(int64_t bytes) {
  require(bytes >= 0, "it asks for ", bytes, " bytes of scratch space");
  const std::lock_guard lock(mutex_);
  return scratch_.emplace_back(bytes).data();
}

void Frame::note_failure(const char* message, bool overrides) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    if (overrides || failure_.empty()) failure_ = message;
  } catch (const std::bad_alloc&) {
    failure_ = "out of memory";  // short enough to need no allocation
  }
}

}  // namespace mx::plugin
