// The entry points for libFuzzer. The flag --target=NAME chooses what is fuzzed.

#include <algorithm>
#include <array>
#include <cctype>
#include <random>

#include "client.h"
#include "targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  bool has_settings;  // which are numbers in text, and may ask for any amount of memory
};

constexpr std::array<Target, 10> targets = {{
    {"params", fuzz::load_params, false},
    {"numpy", fuzz::load_numpy, false},
    {"safetensors", fuzz::load_safetensors, false},
    {"symbol", fuzz::run_symbol, true},
    {"onnx", fuzz::run_onnx, true},
    {"operator", fuzz::run_operator, true},
    {"csv", fuzz::read_csv, true},
    {"libsvm", fuzz::read_libsvm, true},
    {"mnist", fuzz::read_mnist, true},
    {"recordio", fuzz::read_recordio, true},
}};
const Target* target = nullptr;

constexpr std::array<std::string_view, 24> odd_numbers = {"0",
                                                          "1",
                                                          "2",
                                                          "3",
                                                          "4",
                                                          "5",
                                                          "7",
                                                          "16",
                                                          "33",
                                                          "-1",
                                                          "-2",
                                                          "-4",
                                                          "0.5",
                                                          "1e-40",
                                                          "1e30",
                                                          "nan",
                                                          "-inf",
                                                          "65536",
                                                          "2147483647",
                                                          "-2147483648",
                                                          "4294967296",
                                                          "4611686018427387904",
                                                          "9223372036854775807",
                                                          "-9223372036854775808"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_number(char c) { return is_digit(c) || c == '-' || c == '.'; }

// Flipping bytes rarely leaves text that parses. All copies of a size may change together, to stay
// consistent.
void change_number(std::string& text, std::minstd_rand& random) {
  const auto digit = std::find_if(text.begin() + random() % text.size(), text.end(), is_digit);
  const auto first = std::find_if_not(std::make_reverse_iterator(digit), text.rend(), is_in_number).base();
  const std::string old(first, std::find_if_not(digit, text.end(), is_in_number));
  const std::string_view odd = odd_numbers[random() % odd_numbers.size()];
  if (old.empty()) return;
  if (random() % 4 != 0) {
    text.replace(first - text.begin(), old.size(), odd);
    return;
  }
  for (size_t at = 1; (at = text.find(old, at)) != std::string::npos; at += odd.size()) {
    const bool is_whole = std::isalnum(text[at - 1] & 0xFF) == 0 && !is_in_number(text[at + old.size()]);
    if (is_whole) text.replace(at, old.size(), odd);
  }
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  allocator::expose_this_thread(false);
  for (const std::string_view argument : std::span(*arguments, *count)) {
    for (const Target& candidate : targets) {
      if (argument == "--target=" + std::string(candidate.name)) target = &candidate;
    }
  }
  client::expect(target != nullptr, "--target names a target");
  // A file of a few kilobytes never needs more, even at zlib's best ratio.
  allocator::limit_blocks_to(size_t{target->has_settings ? 2U : 16U} << 20);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  int was_numpy_shape = 0;
  client::call(MXSetIsNumpyShape, 0, &was_numpy_shape);
  client::call(MXRandomSeed, 0);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    target->run(input);
  } catch (const client::Refusal& refusal) {
    const auto has = [](std::string_view text, const char* part) { return text.find(part) != text.npos; };
    // A message may quote the input.
    const auto says = [&](const char* phrase) { return has(refusal.what(), phrase) && !has(input, phrase); };
    client::expect(target->has_settings || !says("out of memory"),
                   "sizes in a file are checked before they are used");
    for (const char* phrase :
         {"std::", "vector::", "basic_string", "map::at", "bad optional", "json.exception"}) {
      client::expect(!says(phrase), std::string("the message is the library's own: ") + refusal.what());
    }
  }
  client::expect(client::settle() == 0, "no array outlives its handles");
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % (target->has_settings ? 2 : 8) != 0)
    return LLVMFuzzerMutate(data, size, capacity);
  std::string text(data, data + size);
  change_number(text, random);
  return text.copy(reinterpret_cast<char*>(data), capacity);
}

#pragma GCC visibility pop
