#include "npz.h"

#include <map>
#include <set>

#include "mx/common/json_text.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/sparse.h"
#include "npy.h"
#include "scipy_matrix.h"
#include "zip.h"
#include "zip_writer.h"

namespace mx {
namespace {

// The comment of an archive whose arrays are called arr_0, arr_1, ... by the user's own wish.
constexpr std::string_view named_mark = "libmx: the arrays have names";

/// The members of an archive, by their names without the ending. A sparse array is a folder of parts, of
/// which one is the word `format`. SciPy saves one such array, without a folder.
class Archive {
 public:
  explicit Archive(ByteSource& source) : source_(source) {
    for (ZipMember& member : list_zip(source)) {
      require(
          !member.name.ends_with("/data.pkl"),
          "this is not an array file; it seems to be a pickle of PyTorch's, so convert it to safetensors");
      if (member.name.ends_with(".npy")) member.name.resize(member.name.size() - 4);
      order_.push_back(member.name);
      require(unread_.emplace(order_.back(), std::move(member)).second, "there are two members called ",
              order_.back());
    }
  }

  ArrayList read() {
    std::map<std::string, NDArray> sparse_by_format;
    for (const std::string& name : order_) {
      const std::string folder = folder_of(name);
      if (name != folder + "format") continue;
      std::optional<std::string> format;
      read_member(name, [&](NpyReader& npy) { format = npy.read_word(); });
      if (format) sparse_by_format[name] = take_sparse(folder, *format);
    }
    ArrayList list;
    for (const std::string& name : order_) {
      if (sparse_by_format.contains(name)) {
        const std::string folder = folder_of(name);
        list.names.push_back(folder.empty() ? name_in_file({}, 0) : folder.substr(0, folder.size() - 1));
        list.arrays.push_back(sparse_by_format[name]);
      } else if (unread_.contains(name)) {
        list.names.push_back(name);
        list.arrays.push_back(take(name));
      }
    }
    return list;
  }

 private:
  static std::string folder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

  void read_member(const std::string& name, FunctionRef<void(NpyReader&)> reader) {
    require(unread_.contains(name), "member ", name, " is missing");
    const auto read_content = [&](ByteSource& content) {
      NpyReader npy(content);
      reader(npy);
    };
    at_place([&] { return text("member ", name, ".npy"); },
             [&] { extract(source_, unread_.at(name), read_content); });
  }

  NDArray take(const std::string& name) {
    NDArray array;
    read_member(name, [&](NpyReader& npy) { array = npy.read_array(); });
    unread_.erase(name);
    return array;
  }

  NDArray take_sparse(const std::string& folder, const std::string& format) {
    const auto part = [&](const char* name) { return take(folder + name); };
    Shape shape;
    part("shape").read([&](const View& stored) {
      require(stored.elements() <= max_rank, "member ", folder, "shape.npy gives ", stored.elements(),
              " axes; the limit is ", max_rank);
      const ReadAs<int64_t> sizes(stored);
      shape.append(sizes.data(), sizes.data() + stored.elements());
    });
    if (folder.empty()) unread_.erase("_is_array");  // SciPy's note of its own class
    if (format != name_of(StorageType::row_sparse)) return matrix_from_scipy(format, shape, part);
    const SparseParts parts{part("data"), part("indices")};
    return checked_sparse_array({shape, parts.values.dtype(), StorageType::row_sparse}, parts);
  }

  ByteSource& source_;
  std::map<std::string, ZipMember> unread_;
  std::vector<std::string> order_;
};

std::vector<std::string> members_for(const std::string& name, const NDArray& array) {
  if (!array.is_sparse()) return {name};
  std::vector<std::string> members = {name + "/data", name + "/indices", name + "/shape", name + "/format"};
  if (array.storage() == StorageType::csr) members.push_back(name + "/indptr");
  return members;
}

void add_values(ZipWriter& zip, const std::string& name, const View& values) {
  zip.add(name + ".npy", {npy_header(values), bytes_of(values)});
}

void add_sparse(ZipWriter& zip, const std::string& folder, const NDArray& array) {
  const SparseParts parts = array.sparse().parts();
  const std::string_view format = name_of(array.storage());
  add_values(zip, folder + "data", parts.values.view());
  add_values(zip, folder + "indices", parts.indices.view());
  if (!parts.row_starts.is_none()) add_values(zip, folder + "indptr", parts.row_starts.view());
  add_values(zip, folder + "shape", view_of(array.shape().data(), {array.shape().rank()}));
  zip.add(folder + "format.npy", {npy_header_of_word(format), format});
}

}  // namespace

std::string name_in_file(const ArrayList& list, size_t index) {
  return list.names.empty() ? text("arr_", index) : list.names[index];
}

bool are_placeholder_names(const std::vector<std::string>& names) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index] != name_in_file({}, index)) return false;
  }
  return true;
}

ArrayList read_npz(ByteSource& source) {
  ArrayList list = Archive(source).read();
  ByteReader ending(source, source.size() - std::min<uint64_t>(source.size(), named_mark.size()));
  if (are_placeholder_names(list.names) && ending.take(ending.remaining()) != named_mark) list.names.clear();
  return list;
}

std::string npz_obstacle(const ArrayList& list) {
  std::set<std::string> members;
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const std::string name = name_in_file(list, index);
    for (const std::string& member : members_for(name, list.arrays[index])) {
      if (text(member, ".npy").size() > ZipWriter::longest_name)
        return text("a name of ", name.size(), " bytes");
      if (!members.insert(member).second)
        return text("the name ", json_string(member), ", which a part of a sparse array has too");
    }
  }
  return {};
}

void write_npz(ByteSink sink, const ArrayList& list) {
  ZipWriter zip(sink);
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const NDArray& array = list.arrays[index];
    const std::string name = name_in_file(list, index);
    if (array.is_sparse()) {
      engine::run_here([&] { add_sparse(zip, name + "/", array); }, {{array.variable()}, {}});
    } else {
      array.read([&](const View& values) { add_values(zip, name, values); });
    }
  }
  zip.finish(!list.names.empty() && are_placeholder_names(list.names) ? named_mark : "");
}

}  // namespace mx
