#include "frame.h"
#include "mx/common/error.h"
#include "mx/graph/registry.h"

namespace mx::plugin {
namespace {

class GradientFrame final : public Frame {
 public:
  GradientFrame(const Settings& given, const Grad& g) : Frame(given, g.is_training), graph_(g.y.graph()) {
    const int output_count = description.raw.num_outputs;
    values_ = g.in;
    values_.insert(values_.end(), g.out.begin(), g.out.begin() + output_count);
    for (int output = 0; output < output_count; ++output) values_.push_back(g.out_grad_or_zeros(output));
    for (const Value& value : values_) add(value.shape(), value.dtype());
    for (const Value& input : g.in) add(input.shape(), input.dtype());
    values_.resize(values_.size() + g.in.size());
  }

  std::span<const MXPluginTensor> invoke(std::string_view name, std::span<const int64_t> ids,
                                         Attributes given) override {
    Values operands;
    for (const int64_t id : ids) operands.push_back(at(id));
    const OperatorRef op = Registry::get().at_public(name).create_for(std::move(given), ids.size());
    Values found = at_place([&] { return name; }, [&] { return graph_.apply(op, operands); });
    found.resize(op->visible_outputs());
    std::vector<MXPluginTensor>& results = results_.emplace_back();
    for (const Value& value : found) {
      results.push_back(tensor(std::ssize(values_), value.shape(), value.dtype(), nullptr, nullptr));
      values_.push_back(value);
    }
    return results;
  }

  void assign(int64_t target, int64_t source) override {
    require(target >= first_in_grad() && target < first_in_grad() + description.raw.num_inputs,
            "a gradient rule may assign only to the gradients of inputs");
    values_[target] = at(source);
  }

  Values gradients() const {
    const auto first = values_.begin() + first_in_grad();
    return {first, first + description.raw.num_inputs};
  }

 private:
  Value at(int64_t id) const {
    require(id >= 0 && id < std::ssize(values_) && values_[id], "it uses a tensor that has no value");
    return values_[id];
  }

  Graph& graph_;
  Values values_;  // by id
  std::vector<std::vector<MXPluginTensor>> results_;
};

}  // namespace

Values build_gradient(const Settings& settings, const Grad& g) {
  GradientFrame frame(settings, g);
  frame.run(settings.description.raw.gradient);
  return frame.gradients();
}

}  // namespace mx::plugin
