#include <cmath>

#include "check.h"
#include "mx/common/lru_cache.h"
#include "mx/common/parallel.h"
#include "mx/common/parse.h"

namespace mx::test {
namespace {

const Test tuples("tuples are read as every binding spells them", [] {
  for (const char* source : {"(3, 3)", "[3,3]", "(3L,3L)", "( 3 , 3 , )", "(3,3]"})
    check(parse_dims(source) == Dims{3, 3});
  for (const char* source : {"(3,)", "(3)", "3"}) check(parse_dims(source) == Dims{3});
  for (const char* source : {"()", "[]", "None"}) check(parse_dims(source).empty());
  for (const char* source : {"3,3", "(3 3)", "(3.0,3.0)", "Int64[3, 3]", "(3,3)x", "(", "(,)", ""}) {
    check_fails("expected a tuple", [&] { parse_dims(source); });
  }
});

const Test numbers("so are numbers and booleans", [] {
  check(parse_integer(" +2 ") == 2 && parse_integer("-1") == -1);
  check(parse_real("1e-05") == 1e-5 && parse_real(".5") == 0.5 && parse_real("1.") == 1 &&
        parse_real("1f") == 1);
  check(std::isinf(parse_real("-Inf")) && std::isnan(parse_real("NaN")));
  check(parse_bool("True") && parse_bool("1") && !parse_bool("FALSE"));
  for (const char* source : {"2.0", "2e0", "0x2", "True", "None", "(2,)", "+-2"}) {
    check_fails("expected an integer", [&] { parse_integer(source); });
  }
  check_fails("out of range", [] { parse_integer("99999999999999999999"); });
  check_fails("expected a number", [] { parse_real("1.0f0"); });
  check_fails("expected true or false", [] { parse_bool("yes"); });
});

const Test merging("partial shapes merge, and a conflict changes nothing", [] {
  Shape shape = Shape::unknown();
  check(shape.merge({unknown_size, 3}) && !shape.is_known());
  check(!shape.merge({2, 4}) && !shape.merge({2}) && text(shape) == "(?, 3)");
  check(shape.merge({0, unknown_size}) && shape == Shape{0, 3});
  check_fails("more than 2^63", [] { Shape{int64_t{1} << 40, int64_t{1} << 40}.elements(); });
});

const Test small_vectors("a small vector keeps its elements as it outgrows its buffer and moves", [] {
  SmallVector<std::string, 2> words;
  for (int index = 0; index < 20; ++index) {
    words.insert_at(0, text("a word long enough for the heap, number ", index));
    SmallVector<std::string, 2> copy = words;
    words = std::move(copy);
  }
  words.erase_at(0);
  check(words.size() == 19 && words[0].ends_with(" 18") && words.back().ends_with(" 0"));
});

const Test eviction("the cache forgets what was used longest ago", [] {
  LruCache<int, int> cache(2);
  int made = 0;
  for (const int key : {1, 2, 1, 3, 1}) cache.get(key, [&] { return ++made; });
  check(made == 3 && cache.get(2, [] { return -1; }) == -1);
});

const Test passing_values("the cache makes a value again until it is one that lasts", [] {
  LruCache<int, int> cache(2);
  int made = 0;
  for (const int expected : {1, 2, 3, 3})
    check(cache.get(0, [&] { return ++made; }, [](const int& value) { return value > 2; }) == expected);
});

const Test team("a parallel loop covers each item once, and passes a failure on", [] {
  const TeamScope team;
  std::vector<int> visits(100'001);
  parallel_each(std::ssize(visits), 1, [&](int64_t index) { ++visits[index]; });
  check(std::ranges::count(visits, 1) == std::ssize(visits));
  check_fails("last item",
              [] { parallel_each(100'000, 1, [](int64_t index) { require(index < 99'999, "last item"); }); });
});

const Test utf8("broken UTF-8 is replaced, and good UTF-8 kept", [] {
  check(valid_utf8("na\xC3\xAFve \xF0\x9F\x99\x82") == "na\xC3\xAFve \xF0\x9F\x99\x82");
  check(valid_utf8("\xFF \xC3 \xED\xA0\x80 \xE2\x82") == "? ? ??? ??");
});

const Test cache("a cache is bounded by the sizes of its entries", [] {
  LruCache<int, int> sizes(10, [](const int& value) { return static_cast<size_t>(value); });
  int made = 0;
  for (const int key : {4, 5, 4, 3, 4, 5, 20, 20, 4}) {
    sizes.get(key, [&] {
      made += key;
      return key;
    });
  }
  check(made == 4 + 5 + 3 + 5 + 20 + 4);
});

}  // namespace
}  // namespace mx::test
