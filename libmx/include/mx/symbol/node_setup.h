#pragma once

#include <array>

#include "mx/symbol/symbol.h"

namespace mx {

/// Tags that users may spell without their underscores.
inline constexpr std::array<std::string_view, 5> short_tags = {"ctx_group", "lr_mult", "wd_mult",
                                                               "force_mirroring", "mirror_stage"};

/// "__lr_mult__" for "lr_mult"; other keys stay as they are.
std::string stored_key(const std::string& key);

/// Parses the node's attributes into `node.op`. `input_count` stands in for a missing "num_args".
void parse_operator(Node& node, const Definition& definition, size_t input_count, Subgraphs subgraphs = {});

/// A node with the operator that the registry has under the name `op`.
NodeRef make_node(std::string_view op, std::string name, std::map<std::string, std::string> attributes,
                  std::vector<Entry> inputs, Subgraphs subgraphs = {});

/// Gives the node an operator that exists already, and the attributes that describe it.
void set_operator(Node& node, OperatorRef op);

/// Gives a variable the tags that state its dtype and, if that has a rank, its shape.
void tag_type(Node& variable, const TensorType& type);

/// The variable that stands in for a missing input: "NODE_INPUT", with the node's attributes.
Entry make_missing_input(const Node& node, size_t input);

/// Gives variables the `__init__` tag that the inputs they feed ask for, unless they have one.
void add_default_initializers(const Node& node);

}  // namespace mx
