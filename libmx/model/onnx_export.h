#pragma once

#include "mx/formats/onnx.h"
#include "mx/model/model.h"

namespace mx {

/// `shapes` has `unknown_size` on dynamic axes. It may leave out the inputs whose shapes the model declares.
OnnxExport prepare_export(const Model& model, const Model::Shapes& shapes);

}  // namespace mx
