#include "mx/model/quantize.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "conversions.h"
#include "mx/autograd/autograd.h"
#include "mx/common/error.h"
#include "mx/common/interrupt.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/tiling.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace quantizer {
namespace {

using Batches = std::vector<NamedArrays>;

// Each layer is tried on all of these.
constexpr size_t most_trial_batches = 16;

void check_batch(const Model& model, const NamedArrays& batch) {
  for (const auto& [name, array] : batch) {
    model.check_input_name(name);
    require(!array.is_none() && array.shape().elements() > 0, "the input ", name, " is empty");
    to_storage(array, StorageType::dense).read([&](const View& values) {
      for_each_as<double>(values, [&](int64_t index, double value) {
        require(std::isfinite(value), "the input ", name, " holds ", value, " at element ", index);
      });
    });
  }
}

// Into batches of one example, or of as many as an ONNX file demands.
Batches split_examples(const Model& model, const NamedArrays& all) {
  int64_t count = 0;
  int64_t size = 1;
  for (const Model::Variable& variable : model.variables()) {
    if (!all.contains(variable.name)) continue;
    const Shape& shape = all.at(variable.name).shape();
    require(!shape.empty() && (count == 0 || count == shape[0]), "the input ", variable.name, " has shape ",
            shape,
            ", but all inputs must have the same examples along their first axis; or give several batches");
    count = shape[0];
    if (variable.declared.has_rank() && !variable.declared.empty())
      size = std::max(size, variable.declared[0]);
  }
  Batches batches(count / size);
  for (int64_t index = 0; index < std::ssize(batches); ++index) {
    for (const auto& [name, array] : all)
      batches[index][name] = to_storage(array, StorageType::dense).slice(index * size, (index + 1) * size);
  }
  return batches;
}

/// Returns false if a value is not finite.
bool widen(Range& range, const NDArray& array) {
  bool is_finite = true;
  cast_exactly(array, DType::float32).read([&](const View& values) {
    Range wider = range;
    for (const float value : std::span(values.as<float>(), values.elements())) {
      wider = {std::min(wider.lowest, value), std::max(wider.highest, value)};
      is_finite &= std::isfinite(value);
    }
    range = wider;
  });
  return is_finite;
}

/// The root of the squared differences over the squared values, for each probe.
class ErrorMeter {
 public:
  explicit ErrorMeter(size_t probes) : differences_(probes), sizes_(probes) {}

  void add(const Arrays& right, const Arrays& got) {
    for (size_t probe = 0; probe < sizes_.size(); ++probe) {
      // Decisions, and sizes that depend on them, have no such error.
      if (!is_floating(right[probe].dtype()) || right[probe].shape() != got[probe].shape()) continue;
      const std::vector<double> wanted = numbers_in<double>(right[probe]);
      const std::vector<double> found = numbers_in<double>(got[probe]);
      for (size_t index = 0; index < wanted.size(); ++index) {
        if (!std::isfinite(wanted[index])) continue;
        differences_[probe] += std::pow(found[index] - wanted[index], 2);
        sizes_[probe] += std::pow(wanted[index], 2);
      }
    }
  }

  bool has_measured(size_t probe) const { return sizes_[probe] != 0 || differences_[probe] != 0; }
  double error(size_t probe) const {
    const double share = differences_[probe] == 0 ? 0 : std::sqrt(differences_[probe] / sizes_[probe]);
    return std::isnan(share) ? HUGE_VAL : share;
  }
  double worst() const {
    double most = 0;
    for (size_t probe = 0; probe < sizes_.size(); ++probe) most = std::max(most, error(probe));
    return most;
  }

 private:
  std::vector<double> differences_;
  std::vector<double> sizes_;
};

size_t bytes_of(const Model& model) {
  size_t bytes = 0;
  for (const NDArray& array : model.parameters().arrays) bytes += array.type().bytes();
  return bytes;
}

class Quantizer {
 public:
  Quantizer(const Model& model, const Batches& batches, const QuantizeOptions& options)
      : original_(model),
        options_(options),
        network_(model),
        converter_(network_),
        probes_(network_.probes()),
        is_dynamic_(options.is_dynamic || batches.empty()),
        reasons_(network_.layers.size()) {
    for (size_t index = 0; index < batches.size(); ++index) {
      const bool is_held_out = index % 4 == std::min<size_t>(3, batches.size() - 1);
      (is_held_out ? held_out_ : calibrating_).push_back(batches[index]);
    }
    const size_t trials = std::min(most_trial_batches, calibrating_.size());
    for (size_t trial = 0; trial < trials; ++trial)
      trials_.push_back(calibrating_[trial * calibrating_.size() / trials]);
  }

  QuantizedModel run() {
    Choice chosen = candidates();
    if (!is_dynamic_) calibrate(chosen);
    if (!trials_.empty()) drop_harmful_layers(chosen);
    Model result = network_.model_of(converter_.convert(chosen, calibration(), network_.symbol.outputs));
    std::string text = report(chosen, result).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return {std::move(result), std::move(text)};
  }

 private:
  const Calibration* calibration() const { return is_dynamic_ ? nullptr : &calibration_; }

  void for_steps(const char* stage, size_t count, FunctionRef<void(size_t)> step) const {
    for (size_t done = 0; done <= count; ++done) {
      check_for_interrupt();
      if (options_.progress)
        options_.progress(stage, static_cast<int64_t>(done), static_cast<int64_t>(count));
      if (done < count) step(done);
    }
  }

  // The model's own outputs follow, so that it keeps all its inputs.
  Model giving(std::vector<Entry> values, const Choice& chosen) {
    std::ranges::copy(network_.symbol.outputs, std::back_inserter(values));
    return network_.model_of(converter_.convert(chosen, calibration(), values));
  }

  Choice candidates() {
    const auto& layers = network_.layers;
    for (const std::string& name : options_.excluded) {
      require(std::ranges::any_of(layers, [&](const Layer& layer) { return layer.node->name == name; }), "'",
              name, "' cannot be excluded, since it is no layer that could be quantised");
    }
    Choice chosen;
    for (size_t number = 0; number < layers.size(); ++number) {
      if (std::ranges::count(options_.excluded, layers[number].node->name) > 0) {
        reasons_[number] = "it is excluded";
      } else if (is_dynamic_ && layers[number].part == Part::convolution) {
        reasons_[number] = "a convolution needs calibration";
      } else {
        chosen.insert(number);
      }
    }
    require(!layers.empty(), "the model has no convolution, dense layer or embedding with float32 weights");
    require(!chosen.empty(), "no layer is left to quantise",
            is_dynamic_ ? "; convolutions need data to calibrate on, and no dynamic ranges" : "");
    return chosen;
  }

  void calibrate(const Choice& chosen) {
    // With fewer layers, a value may need a range of its own, so all get one.
    const IntegerRegion region(network_, chosen);
    std::map<int, Entry> found;
    for (const NodeRef& node : network_.topology().nodes()) {
      for (size_t input = 0; input < node->inputs.size(); ++input) {
        if (!region.rounds(*node, input)) continue;
        for (const Entry& value : {node->inputs[input], region.owner_of_range(node->inputs[input])})
          found[network_.topology().entry(value)] = value;
      }
    }
    std::vector<Entry> values;
    for (const auto& [number, value] : found) values.push_back(value);
    const Model watched = giving(values, {});
    for_steps("Calibrating", calibrating_.size(), [&](size_t batch) {
      const Arrays arrays = watched.run(calibrating_[batch]);
      for (size_t index = 0; index < values.size(); ++index) {
        require(widen(calibration_[network_.topology().entry(values[index])], arrays[index]),
                values[index].name(), " is not finite for some of the data");
      }
    });
  }

  void drop_harmful_layers(Choice& chosen) {
    std::vector<Arrays> right;
    const Model exact = giving(probes_, {});
    for (const NamedArrays& batch : trials_) right.push_back(exact.run(batch));
    const auto error_of = [&](const Choice& layers) {
      const Model trial = giving(probes_, layers);
      ErrorMeter meter(probes_.size());
      for (size_t index = 0; index < trials_.size(); ++index)
        meter.add(right[index], trial.run(trials_[index]));
      return meter.worst();
    };
    if (error_of(chosen) <= options_.max_error) return;

    std::vector<size_t> order(chosen.begin(), chosen.end());
    std::map<size_t, double> harm;
    for_steps("Trying layers", order.size(),
              [&](size_t index) { harm[order[index]] = error_of({order[index]}); });
    std::ranges::stable_sort(order, {}, [&](size_t layer) { return harm[layer]; });
    const auto is_tolerable = [&](size_t count) {
      return error_of({order.begin(), order.begin() + static_cast<ptrdiff_t>(count)}) <= options_.max_error;
    };
    const size_t kept =
        *std::ranges::partition_point(std::views::iota(size_t{1}, order.size()), is_tolerable) - 1;
    require(kept > 0, "no layer can be quantised with an error of at most ", options_.max_error,
            "; the least is ", harm[order[0]], ", for ", network_.layers[order[0]].node->name);
    for (const size_t layer : std::span(order).subspan(kept)) {
      chosen.erase(layer);
      reasons_[layer] = text("alone it gives an error of ", std::round(1e4 * harm[layer]) / 100, "%");
    }
  }

  nlohmann::ordered_json report(const Choice& chosen, const Model& result) {
    nlohmann::ordered_json report = {{"dynamic", is_dynamic_},
                                     {"bytes_before", bytes_of(original_)},
                                     {"bytes_after", bytes_of(result)},
                                     {"int8_layers", nlohmann::ordered_json::array()},
                                     {"float32_layers", nlohmann::ordered_json::object()},
                                     {"calibration_batches", calibrating_.size()},
                                     {"test_batches", held_out_.size()},
                                     {"errors", nlohmann::ordered_json::object()}};
    for (size_t number = 0; number < reasons_.size(); ++number) {
      const std::string& name = network_.layers[number].node->name;
      chosen.contains(number) ? report["int8_layers"].push_back(name)
                              : void(report["float32_layers"][name] = reasons_[number]);
    }
    if (held_out_.empty()) return report;
    const Model exact = giving(probes_, {});
    const Model quantized = giving(probes_, chosen);
    ErrorMeter meter(probes_.size());
    for_steps("Testing", held_out_.size(),
              [&](size_t index) { meter.add(exact.run(held_out_[index]), quantized.run(held_out_[index])); });
    for (size_t probe = 0; probe < probes_.size(); ++probe) {
      if (meter.has_measured(probe)) report["errors"][probes_[probe].name()] = meter.error(probe);
    }
    return report;
  }

  const Model& original_;
  const QuantizeOptions& options_;
  FloatNetwork network_;
  Converter converter_;
  std::vector<Entry> probes_;
  bool is_dynamic_;
  std::vector<std::string> reasons_;  // why each layer stays in float32
  Batches calibrating_;
  Batches trials_;
  Batches held_out_;
  Calibration calibration_;
};

}  // namespace
}  // namespace quantizer

void QuantizeOptions::fields(Fields& f) {
  f("dynamic", is_dynamic, "Find the ranges of activations in each call.");
  f("max_error", max_error, "Layers stay in float32 until the error is no larger.").at_least(0);
}

QuantizedModel quantize_model(const Model& model, std::vector<NamedArrays> batches,
                              const QuantizeOptions& options) {
  const autograd::ModeScope inference(false, false);
  for (size_t index = 0; index < batches.size(); ++index) {
    at_place([&] { return batches.size() == 1 ? "the data" : text("batch ", index, " of the data"); },
             [&] { quantizer::check_batch(model, batches[index]); });
  }
  if (batches.size() == 1) {
    batches = quantizer::split_examples(model, batches[0]);
    require(batches.size() >= 2,
            "the data must fill at least two batches: one to calibrate on, and one to test");
  }
  return quantizer::Quantizer(model, batches, options).run();
}

}  // namespace mx
