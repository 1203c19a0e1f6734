#include "statistics.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "mx/common/json_text.h"
#include "mx/common/text.h"

namespace mx::profiler {
namespace {

using Row = Statistics::Row;
using Section = Statistics::Section;
using NamedRow = std::pair<std::string, Row>;

// Beyond this they are summed up, which may count the few that are still running twice.
constexpr size_t most_open_calls = 1 << 16;

double milliseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }
double kilobytes(int64_t bytes) { return static_cast<double>(bytes) / 1e3; }

double figure(const Row& row, SortKey key) {
  switch (key) {
    case SortKey::total: return row.total;
    case SortKey::average: return row.total / static_cast<double>(row.count);
    case SortKey::least: return row.least;
    case SortKey::most: return row.most;
    default: return static_cast<double>(row.count);
  }
}

struct Cell {
  const char* key;  // in JSON
  std::string heading;
  double value;
};

// The figures of a row, after its count.
std::vector<Cell> cells_of(const Row& row, Section section) {
  constexpr std::array<const char*, 3> quantities = {"Time (ms)", "Use (kB)", "Value"};
  const std::string quantity = quantities[static_cast<size_t>(section)];
  std::vector<Cell> cells;
  if (section == Section::time) cells.push_back({"Total", quantity, row.total});
  cells.push_back({"Min", "Min " + quantity, row.least});
  cells.push_back({"Max", "Max " + quantity, row.most});
  cells.push_back({"Avg", "Avg " + quantity, figure(row, SortKey::average)});
  if (!row.has_bytes) return cells;
  cells.push_back({"Output", "Output (kB)", kilobytes(row.output_bytes)});
  cells.push_back({"Scratch", "Scratch (kB)", kilobytes(row.scratch_bytes)});
  return cells;
}

std::vector<NamedRow> sorted(const Statistics::Rows& rows, SortKey key, bool is_ascending) {
  std::vector<NamedRow> ordered(rows.begin(), rows.end());
  std::ranges::stable_sort(
      ordered, {}, [&](const NamedRow& row) { return (is_ascending ? 1 : -1) * figure(row.second, key); });
  return ordered;
}

std::string fixed(double value) {
  std::array<char, 64> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 4).ptr};
}

// A name must neither break its line nor drive the terminal.
std::string printable(std::string_view name) {
  std::string shown = valid_utf8(name);
  std::ranges::replace_if(shown, [](unsigned char code) { return code < ' ' || code == '\x7F'; }, '?');
  return shown;
}

std::string table(const std::string& category, const std::vector<NamedRow>& rows, Section section) {
  size_t name_width = 24;
  for (const NamedRow& row : rows) name_width = std::max(name_width, row.first.size());
  const auto first = [&](const std::string& cell) {
    return cell + std::string(name_width - cell.size(), ' ');
  };
  const auto next = [](const std::string& cell) {
    return std::string(15 - std::min<size_t>(cell.size(), 14), ' ') + cell;
  };
  std::string heading = first("Name") + next("Total Count");
  for (const Cell& cell : cells_of(rows[0].second, section)) heading += next(cell.heading);
  std::string out =
      text("\n", printable(category), "\n", std::string(heading.size(), '='), "\n", heading, "\n");
  for (const auto& [name, row] : rows) {
    out += first(printable(name)) + next(text(row.count));
    for (const Cell& cell : cells_of(row, section)) out += next(fixed(cell.value));
    out += '\n';
  }
  return out;
}

std::string json_member(const std::string& category, const std::vector<NamedRow>& rows, Section section) {
  std::string out = text("\n  ", json_string(category), ": {");
  for (const auto& [name, row] : rows) {
    out += text(out.ends_with('}') ? "," : "", "\n   ", json_string(name), R"(: {"Count": )", row.count);
    for (const Cell& cell : cells_of(row, section))
      out += text(", ", json_string(cell.key), ": ", cell.value);
    out += '}';
  }
  return out + '}';
}

}  // namespace

Row& Statistics::add_sample(Section section, std::string_view category, std::string_view name,
                            double sample) {
  Row& row = sections_[section][std::string(category)][std::string(name)];
  row.least = row.count == 0 ? sample : std::min(row.least, sample);
  row.most = row.count == 0 ? sample : std::max(row.most, sample);
  row.total += sample;
  ++row.count;
  return row;
}

void Statistics::add(const Event& event, const Call& call) {
  switch (event.kind) {
    case Event::Kind::kernel: {
      if (open_calls_.size() >= most_open_calls) close_calls();
      OpenCall& open = open_calls_[{call.number, call.part}];
      open.category = event.category;
      open.name = event.name;
      open.layer = event.layer;
      open.duration += event.duration;
      open.output_bytes += event.value;
      open.scratch_bytes = std::max(open.scratch_bytes, event.scratch_bytes);
      break;
    }
    case Event::Kind::function:
    case Event::Kind::span:
      add_sample(Section::time, event.category, event.name, milliseconds(event.duration));
      break;
    case Event::Kind::memory:
      add_sample(Section::memory, event.category, event.name, kilobytes(event.value));
      break;
    case Event::Kind::counter:
      add_sample(Section::counters, event.category, event.name, static_cast<double>(event.value));
      break;
    case Event::Kind::marker: break;
  }
}

void Statistics::close_calls() {
  for (const auto& entry : std::exchange(open_calls_, {})) {
    const OpenCall& call = entry.second;
    const auto add_to = [&](std::string_view category, const std::string& name) {
      Row& row = add_sample(Section::time, category, name, milliseconds(call.duration));
      row.has_bytes = true;
      row.output_bytes = std::max(row.output_bytes, call.output_bytes);
      row.scratch_bytes = std::max(row.scratch_bytes, call.scratch_bytes);
    };
    add_to(call.category, call.name);
    if (!call.layer.empty()) add_to("layer", call.layer);
  }
}

std::string Statistics::report(Format format, SortKey key, bool is_ascending) {
  close_calls();
  const bool is_json = format == Format::json;
  std::string out = is_json ? "{" : "Profile Statistics\n";
  for (const auto& [section, title] : {std::pair(Section::time, "Time"), std::pair(Section::memory, "Memory"),
                                       std::pair(Section::counters, "Counters")}) {
    if (is_json) out += text("\n ", json_string(title), ": {");
    for (const auto& [category, rows] : sections_[section]) {
      if (is_json && out.ends_with('}')) out += ',';
      out += (is_json ? json_member : table)(category, sorted(rows, key, is_ascending), section);
    }
    if (is_json) out += "},";
  }
  return is_json ? out + "\n " + R"("Unit": {"Time": "ms", "Memory": "kB"})" + "\n}\n" : out;
}

}  // namespace mx::profiler
