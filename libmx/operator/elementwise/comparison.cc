#include "elementwise.h"

namespace mx {
namespace {

template <class Function>
void comparison(BinaryForms forms, const char* doc, Function function) {
  forms.yields = Yield::truth_values;
  declare_binary(forms, doc, loops_of_every_width(function), {});
}

const Family family([] {
  comparison({{"_equal", "_Equal"}, {"broadcast_equal"}, {"_equal_scalar", "_EqualScalar"}},
             "1 where the arguments are equal, else 0.", [](auto a, auto b) { return a == b; });
  comparison(
      {{"_not_equal", "_Not_Equal"}, {"broadcast_not_equal"}, {"_not_equal_scalar", "_NotEqualScalar"}},
      "1 where the arguments differ, else 0.", [](auto a, auto b) { return a != b; });
  comparison({{"_greater", "_Greater"}, {"broadcast_greater"}, {"_greater_scalar", "_GreaterScalar"}},
             "1 where the first argument is greater, else 0.", [](auto a, auto b) { return a > b; });
  comparison({{"_greater_equal", "_Greater_Equal"},
              {"broadcast_greater_equal"},
              {"_greater_equal_scalar", "_GreaterEqualScalar"}},
             "1 where the first argument is greater or equal, else 0.",
             [](auto a, auto b) { return a >= b; });
  comparison({{"_lesser", "_Lesser"}, {"broadcast_lesser"}, {"_lesser_scalar", "_LesserScalar"}},
             "1 where the first argument is less, else 0.", [](auto a, auto b) { return a < b; });
  comparison({{"_lesser_equal", "_Lesser_Equal"},
              {"broadcast_lesser_equal"},
              {"_lesser_equal_scalar", "_LesserEqualScalar"}},
             "1 where the first argument is less or equal, else 0.", [](auto a, auto b) { return a <= b; });

  comparison({{"_logical_and", "_Logical_And"},
              {"broadcast_logical_and"},
              {"_logical_and_scalar", "_LogicalAndScalar"}},
             "1 where neither argument is 0, else 0.", [](auto a, auto b) { return (a != 0) & (b != 0); });
  comparison(
      {{"_logical_or", "_Logical_Or"}, {"broadcast_logical_or"}, {"_logical_or_scalar", "_LogicalOrScalar"}},
      "0 where both arguments are 0, else 1.", [](auto a, auto b) { return (a != 0) | (b != 0); });
  comparison({{"_logical_xor", "_Logical_Xor"},
              {"broadcast_logical_xor"},
              {"_logical_xor_scalar", "_LogicalXorScalar"}},
             "1 where exactly one argument is 0, else 0.",
             [](auto a, auto b) { return (a != 0) != (b != 0); });
  unary("logical_not", "1 for each element that is 0, else 0.", [](auto x) {
    return x == 0;
  }).yields(Yield::truth_values);
});

}  // namespace
}  // namespace mx
