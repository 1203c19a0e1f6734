#include "mx/common/context.h"

#include <array>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/parse.h"

namespace mx {
namespace {

constexpr std::array<std::pair<DeviceType, std::string_view>, 4> device_names = {{
    {DeviceType::cpu, "cpu"},
    {DeviceType::gpu, "gpu"},
    {DeviceType::cpu_pinned, "cpu_pinned"},
    {DeviceType::cpu_shared, "cpu_shared"},
}};

}  // namespace

Context Context::from_codes(int type, int id) {
  for (const auto& [known, name] : device_names) {
    if (static_cast<int>(known) == type) return {known, id};
  }
  fail("device type ", type, " is unknown; the CPU is 1");
}

Context Context::parse(std::string_view source) {
  const size_t open = source.find('(');
  for (const auto& [type, name] : device_names) {
    if (open == name.size() && source.starts_with(name) && source.ends_with(')')) {
      return {type, static_cast<int>(parse_integer(source.substr(open + 1, source.size() - open - 2)))};
    }
  }
  fail("expected a context such as cpu(0), not '", source, "'");
}

void append_text(std::string& out, const Context& context) {
  for (const auto& [type, name] : device_names) {
    if (type == context.type) out += text(name, "(", context.id, ")");
  }
}

}  // namespace mx
