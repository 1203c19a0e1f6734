#include "mx/model/summary.h"

#include "handles.h"
#include "shapes.h"

using namespace mx;

int MXSymbolSummarize(const char* json, uint32_t num_args, const char** keys, const uint32_t* arg_ind_ptr,
                      const int64_t* arg_shape_data, uint32_t num_saved, const char** saved_names,
                      NDArrayHandle* saved_arrays, const char** out_json) {
  return guard([&] {
    ModelFacts facts{.shapes = read_named_shapes(num_args, keys, arg_ind_ptr, arg_shape_data)};
    const std::vector<std::string> names = read_texts(saved_names, num_saved, "saved_names");
    const std::span<NDArrayHandle> arrays = read_list(saved_arrays, num_saved, "saved_arrays");
    for (size_t index = 0; index < names.size(); ++index) {
      const NDArray& array = unwrap<NDArray>(arrays[index], "saved_arrays");
      if (!array.is_none()) facts.saved[names[index]] = {array.shape(), array.dtype()};
    }
    give_text(out_json, "out_json", [&] { return summarize_symbol(read_text(json, "json"), facts); });
  });
}
