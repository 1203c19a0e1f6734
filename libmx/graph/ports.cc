#include "mx/graph/ports.h"

#include <utility>

#include "mx/common/error.h"

namespace mx {
namespace {

// A count comes from an attribute, and so perhaps from a damaged file.
void check_port_count(int64_t count, const char* what) {
  constexpr int64_t most = 1 << 20;
  require(count >= 0 && count <= most, "an operator may have 0 to ", most, " ", what, ", not ", count);
}

}  // namespace

InputPort& InputPort::only_if(bool condition) {
  is_present = condition;
  return *this;
}

InputPort& InputPort::any_dtype() {
  dtype_rule = DTypeRule::any;
  return *this;
}

InputPort& InputPort::usually_same_dtype() {
  dtype_rule = DTypeRule::same_unless_given;
  return *this;
}

InputPort& InputPort::parameter() {
  is_parameter = true;
  return *this;
}

InputPort& InputPort::mutated(Mutation when) {
  mutation = when;
  return *this;
}

InputPort& InputPort::initialized_by(const char* json) {
  initializer = json;
  return *this;
}

InputPort& InputPort::listed_last() {
  is_listed_last = true;
  return *this;
}

InputPort& InputPort::unlisted() {
  is_listed = false;
  return *this;
}

OutputPort& OutputPort::hidden(bool condition) {
  is_hidden = condition;
  return *this;
}

OutputPort& OutputPort::of_dtype(DType own) {
  dtype = own;
  return *this;
}

OutputPort& OutputPort::in_place_of(int input) {
  in_place_input = input;
  return *this;
}

InputPort& Ports::input(std::string name, const char* doc) {
  return inputs.emplace_back(InputPort{.name = std::move(name), .doc = doc});
}

InputPort& Ports::variadic(std::string name, int64_t count, const char* doc) {
  check_port_count(count, "inputs");
  InputPort& port = input(std::move(name), doc);
  port.copies = count;
  return port;
}

OutputPort& Ports::output(std::string name) {
  return outputs.emplace_back(OutputPort{.name = std::move(name)});
}

void Ports::numbered_outputs(int64_t count) {
  check_port_count(count, "outputs");
  for (int64_t index = 0; index < count; ++index) output(text("output", index));
}

void Ports::resolve() {
  for (InputPort& port : std::exchange(inputs, {})) {
    if (!port.is_present) continue;
    for (int64_t index = 0; index < port.copies; ++index) inputs.emplace_back(port).name = text("arg", index);
    if (port.copies < 0) inputs.push_back(std::move(port));
  }
  if (outputs.empty()) output("output");
}

}  // namespace mx
