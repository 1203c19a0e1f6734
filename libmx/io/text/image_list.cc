#include "mx/io/images.h"
#include "text/table.h"

namespace mx::io {

std::vector<ListedImage> read_image_list(const std::string& path) {
  std::vector<ListedImage> images;
  Table table({path}, {Table::Layout::list});
  while (table.next()) {
    const Cells& cells = table.cells();
    if (cells.size() < 3) table.fail_at(cells.size(), "a row needs an id, at least one label, and a path");
    size_t path_column = cells.size() - 1;
    if (table.delimiter() == ' ') {  // then the path may span several cells
      path_column = 2;
      while (path_column + 1 < cells.size() && number_in(cells[path_column])) ++path_column;
    }
    const int64_t id = table.integer(cells[0], 0);
    if (id < 0) table.fail_at(0, "an id cannot be negative");
    ListedImage& image = images.emplace_back();
    image.id = id;
    for (size_t column = 1; column < path_column; ++column)
      image.labels.push_back(table.exact_float(cells[column], column, ", the type of an image's labels"));
    image.path.assign(cells[path_column].begin(), cells.back().end());
    if (image.path.find('\0') != std::string::npos)
      table.fail_at(path_column, "the path holds a NUL character");
  }
  require(!images.empty(), path, " holds no rows");
  return images;
}

}  // namespace mx::io
