#include "upgrade.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/common/shape_mode.h"
#include "mx/graph/registry.h"
#include "mx/operator/onnx.h"
#include "mx/symbol/node_setup.h"

namespace mx {
namespace {

// The private operators that a tape or a loop may have left in a file. No file may name any other.
constexpr std::string_view stored_private_operators =
    " _backward_LayerNorm _backward_PSROIPooling _backward_ROIAlign _backward_RROIAlign "
    "_backward_SoftmaxOutput _backward_batch_norm _backward_clip _backward_gelu _backward_max_pool "
    "_backward_prelu _backward_recurrence _backward_relu _backward_sigmoid _backward_softmax "
    "_backward_stored _backward_sum_pool _backward_tanh _internal_add_rows _internal_adjugate "
    "_internal_anchors_of_plane _internal_assign _internal_broadcast _internal_call _internal_cast_indices "
    "_internal_cast_result _internal_constant _internal_convolve _internal_convolve_to_data "
    "_internal_convolve_to_weight "
    "_internal_decaying_sum _internal_decode_image _internal_elu _internal_first _internal_full "
    "_internal_gather _internal_gather_patches _internal_gelu _internal_image_snapshot "
    "_internal_layer_norm _internal_leaky_relu _internal_left_eigen _internal_max_pool "
    "_internal_measure_channels _internal_mixed_scale_shift _internal_mixed_times_standardized "
    "_internal_narrow_l2_normalization _internal_narrow_lrn _internal_nms_survivors "
    "_internal_normalize_channels _internal_offsets _internal_order _internal_permutation "
    "_internal_polygamma _internal_positive_power _internal_prelu _internal_pseudo_inverse _internal_put "
    "_internal_random_mask _internal_recurrence _internal_reduce_into _internal_resample_axis "
    "_internal_reshape _internal_right_divide _internal_roi_maxima _internal_sample_points _internal_scale "
    "_internal_scale_shift _internal_scatter_add _internal_scatter_patches _internal_select "
    "_internal_slice _internal_softrelu _internal_spread_points _internal_sum_pool _internal_svd "
    "_internal_take_at_maxima _internal_times_standardized _internal_true_positions _internal_unslice "
    "_internal_window_sum _internal_wrapping_batch_dot _internal_zeros_like ";

// "weight_lr_mult" on an operator is "__lr_mult__" on the variable that feeds its weight.
struct InputTag {
  std::string input;
  std::string key;
  std::string value;
};

void spell_out_short_tags(Node& node) {
  for (const std::string_view tag : short_tags) {
    if (auto entry = node.attributes.extract(std::string(tag)))
      node.attributes[stored_key(entry.key())] = entry.mapped();
  }
}

std::vector<InputTag> take_input_tags(Node& node) {
  std::vector<InputTag> tags;
  std::erase_if(node.attributes, [&](const auto& attribute) {
    const auto& [key, value] = attribute;
    const auto* tag = std::ranges::find_if(
        short_tags, [&](std::string_view name) { return key.ends_with(text("_", name)); });
    if (tag == short_tags.end()) return false;
    tags.push_back({key.substr(0, key.size() - tag->size() - 1), text("__", *tag, "__"), value});
    return true;
  });
  return tags;
}

void move_to_input(const Node& node, const InputTag& tag) {
  const std::vector<InputPort>& ports = node.op->inputs();
  const auto port = std::ranges::find(ports, tag.input, &InputPort::name);
  require(port != ports.end(), "it sets ", tag.key, " for '", tag.input, "', which is not one of its inputs");
  Node& source = *node.inputs[port - ports.begin()].node;
  if (source.is_variable()) source.attributes[tag.key] = tag.value;
}

void respell_unknown_sizes(Node& variable) {
  const auto shape = variable.attributes.find("__shape__");
  if (shape == variable.attributes.end() || is_none(shape->second)) return;
  Dims dims = parse_dims(shape->second);
  if (std::ranges::find(dims, 0) == dims.end()) return;
  std::ranges::replace(dims, 0, unknown_size);
  shape->second = text(dims);
}

// The private operators with windows once had the sizes of their operands as attributes.
void drop_window_sizes(Node& node, const Definition& definition) {
  if (Registry::get().is_public(&definition) || !node.attributes.contains("positions")) return;
  const Dims positions = parse_dims(node.attributes["positions"]);
  const auto sizes = [&](const char* key, int64_t usual) {
    const Dims given = parse_dims(node.attributes[key]);
    const auto is_modest = [](int64_t size) {
      return size >= 0 && size <= std::numeric_limits<int32_t>::max();
    };
    require(given.empty() || (given.size() == positions.size() && std::ranges::all_of(given, is_modest)),
            node.name, ": ", key, " is ", given, ", which does not fit positions ", positions);
    return given.empty() ? Dims(positions.size(), usual) : given;
  };
  const auto [count, kernel, stride, dilate, pad, image] =
      std::array{sizes("positions", 0), sizes("kernel", 1), sizes("stride", 1),
                 sizes("dilate", 1),    sizes("pad", 0),    sizes("image", 0)};
  Dims pad_end;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const int64_t reach = ((count[axis] - 1) * stride[axis]) + ((kernel[axis] - 1) * dilate[axis]) + 1;
    pad_end.push_back(reach - pad[axis] - image[axis]);
  }
  node.attributes["pad_end"] = text(pad_end);
  for (const char* key : {"batch", "positions", "channels", "filters"}) node.attributes.erase(key);
  if (definition.name != "_internal_scatter_patches") node.attributes.erase("image");
  if (definition.name == "_internal_convolve_to_weight") node.attributes.erase("has_bias");
}

}  // namespace

const Definition& definition_in_files(const std::string& op) {
  const bool is_listed = stored_private_operators.find(text(" ", op, " ")) != std::string_view::npos;
  if (!op.starts_with(onnx_prefix)) return is_listed ? Registry::get().at(op) : Registry::get().at_public(op);
  const Definition* definition = Registry::get().find_any(op);
  require(definition != nullptr, "libmx lacks this operator");
  return *definition;
}

void finish_loaded_node(Node& node, const Definition* definition, Subgraphs subgraphs,
                        const FileOrigin& origin) {
  spell_out_short_tags(node);
  if (definition == nullptr) {
    require(node.inputs.empty(), "variable ", node.name, " has inputs");
    if (is_numpy_shape() && !origin.is_numpy_shape) respell_unknown_sizes(node);
    return;
  }

  const std::vector<InputTag> input_tags = take_input_tags(node);
  // An axis of -1 once meant all axes.
  if (origin.version < 905 && (definition->name == "argmax" || definition->name == "argmin")) {
    std::erase_if(node.attributes, [](const auto& attribute) {
      return attribute.first == "axis" && attribute.second == "-1";
    });
  }
  drop_window_sizes(node, *definition);
  parse_operator(node, *definition, node.inputs.size(), std::move(subgraphs));
  at_place([&] { return node.place(); },
           [&] {
             // Auxiliary states were not always inputs.
             constexpr size_t most_missing = 16;
             const bool may_lack =
                 origin.version < 900 && node.op->inputs().size() <= node.inputs.size() + most_missing;
             while (may_lack && node.inputs.size() < node.op->inputs().size()) {
               node.inputs.push_back(make_missing_input(node, node.inputs.size()));
             }
             node.op->check_input_count(node.inputs.size());
             for (const InputTag& tag : input_tags) move_to_input(node, tag);
           });
  if (origin.version < 904) add_default_initializers(node);
}

}  // namespace mx
