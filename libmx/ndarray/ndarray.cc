#include "mx/ndarray/ndarray.h"

#include <mutex>

#include "mx/common/error.h"
#include "mx/common/fork.h"
#include "mx/common/shape_mode.h"
#include "mx/storage/buffer.h"
#include "mx/storage/shared_memory.h"
#include "sparse/entries.h"

namespace mx {

/// The storage that an array and its views share.
class Chunk {
 public:
  Chunk(size_t size, Context context) : bytes(size), context_(context) {}
  explicit Chunk(const TensorType& type) : sparse(std::make_unique<SparseContent>(type)) {}
  Chunk(void* borrowed, size_t size, std::shared_ptr<void> owner)
      : bytes(size), exposures(1), data_(borrowed), owner_(std::move(owner)) {}
  Chunk(std::unique_ptr<SharedMemory> memory, size_t size)
      : bytes(size), shared(std::move(memory)), exposures(1), data_(shared->data()) {}

  char* data() {
    if (data_.load(std::memory_order_acquire) == nullptr) {
      const std::lock_guard lock(allocating_);  // two readers may both come first
      if (data_ == nullptr) {
        buffer_ = Buffer(bytes, context_);
        data_.store(buffer_.data(), std::memory_order_release);
      }
    }
    return static_cast<char*>(data_.load(std::memory_order_relaxed));
  }

  const size_t bytes = 0;
  engine::Variable variable;
  const std::unique_ptr<SparseContent> sparse;
  const std::unique_ptr<SharedMemory> shared;
  std::atomic<uint64_t> exposures = 0;
  std::atomic<uint64_t> ended_exposures = 0;
  std::atomic<Meaning> meaning = Meaning::unknown;
  std::atomic<int> tape_readers = 0;
  const uint64_t id = next_id++;

 private:
  static inline std::atomic<uint64_t> next_id = 0;

  Context context_;
  std::atomic<void*> data_ = nullptr;
  std::mutex allocating_;
  Buffer buffer_;
  std::shared_ptr<void> owner_;
};

struct NDArray::State {
  State(std::shared_ptr<Chunk> storage, size_t offset, const TensorType& like, Context place)
      : chunk(std::move(storage)), byte_offset(offset), type(like), context(place) {
    type.content = nullptr;
  }

  std::shared_ptr<Chunk> chunk;
  size_t byte_offset;
  TensorType type;
  Context context;
  mutable std::shared_ptr<TapeEntry> tape_entry;
};

namespace {

void check_array_type(const TensorType& type) {
  require(type.is_known(), "an array needs a dtype and sizes of zero or more, not ", type);
  require(type.shape.rank() <= max_rank, "an array may have ", max_rank, " axes, not ", type.shape.rank());
}

std::shared_ptr<Chunk> make_chunk(const TensorType& type, Context context) {
  if (type.storage == StorageType::dense) {
    if (context.type != DeviceType::cpu_shared) return std::make_shared<Chunk>(type.bytes(), context);
    // At once, or a child that is forked before the first use would get memory of its own.
    return std::make_shared<Chunk>(std::make_unique<SharedMemory>(type.bytes()), type.bytes());
  }
  const bool is_csr = type.storage == StorageType::csr;
  require(is_csr ? type.shape.rank() == 2 : type.shape.rank() > 0, "a ", name_of(type.storage),
          " array must have ", is_csr ? "2 axes" : "at least one axis", ", not shape ", type.shape);
  checked_product(type.shape.elements(), 2);  // positions, and those just past the end, must fit int64
  return std::make_shared<Chunk>(type);
}

void check_count(const Shape& shape, size_t count) {
  require(count == static_cast<size_t>(shape.elements()), "the array has shape ", shape, ", which is ",
          shape.elements(), " elements, but the buffer has ", count);
}

}  // namespace

Meaning meaning_of(DType dtype) {
  if (dtype == DType::int32 || dtype == DType::int64) return Meaning::integers;
  return dtype == DType::boolean ? Meaning::mask : Meaning::unknown;
}

NDArray::NDArray(const TensorType& type, Context context) {
  check_array_type(type);
  device_for(context);
  state_ = std::make_shared<State>(make_chunk(type, context), 0, type, context);
  set_meaning(meaning_of(type.dtype));
}

NDArray NDArray::borrow(void* data, const TensorType& type, std::shared_ptr<void> owner) {
  check_array_type(type);
  require(data != nullptr || type.bytes() == 0, "the memory of a ", type, " array is NULL");
  auto chunk = std::make_shared<Chunk>(data, type.bytes(), std::move(owner));
  NDArray array;
  array.state_ = std::make_shared<State>(std::move(chunk), 0, type, Context());
  array.set_meaning(meaning_of(type.dtype));
  return array;
}

NDArray NDArray::attach(int descriptor, const TensorType& type) {
  const NDArray array(type);
  array.state_->context = {DeviceType::cpu_shared};
  array.state_->chunk =
      std::make_shared<Chunk>(std::make_unique<SharedMemory>(descriptor, type.bytes()), type.bytes());
  return array;
}

std::optional<int> NDArray::share() const {
  require_dense("memory to share");
  if (context().type != DeviceType::cpu_shared || state().byte_offset != 0) return std::nullopt;
  wait_to_read();
  return state().chunk->shared->descriptor();
}

const NDArray::State& NDArray::state() const {
  require(state_ != nullptr, "the array is a placeholder with no shape or values");
  return *state_;
}

void NDArray::require_dense(const char* purpose) const {
  if (is_sparse()) [[unlikely]]
    fail("a ", name_of(storage()), " array has no ", purpose, "; convert it with tostype('default')");
}

const TensorType& NDArray::type() const { return state().type; }

Context NDArray::context() const { return state().context; }

NDArray NDArray::view_at(size_t byte_offset, const Shape& shape) const {
  NDArray view;
  view.state_ = std::make_shared<State>(state().chunk, state().byte_offset + byte_offset,
                                        TensorType{shape, dtype(), storage()}, context());
  return view;
}

NDArray NDArray::slice(int64_t begin, int64_t end) const {
  require_dense("views");
  require(shape().rank() > 0, "cannot slice an array with no axes");
  require(0 <= begin && begin <= end && end <= shape()[0], "rows [", begin, ", ", end,
          ") are out of range for shape ", shape());
  return view_at(begin * shape().product(1, shape().rank()) * size_of(dtype()), shape().with(0, end - begin));
}

NDArray NDArray::at(int64_t index) const {
  require(shape().rank() > 0 && index >= 0 && index < shape()[0], "index ", index,
          " is out of range for shape ", shape());
  const NDArray row = slice(index, index + 1);
  return shape().rank() == 1 && !is_numpy_shape() ? row : row.reshaped(shape().without(0));
}

NDArray NDArray::reshaped(const Shape& target) const {
  require_dense("views");
  check_array_type({target, dtype()});
  require(target.elements() <= shape().elements(), "cannot reshape ", shape(), " to ", target,
          ", which has more elements");
  return view_at(0, target);
}

void NDArray::become(const NDArray& other) const {
  engine::run_here([] {}, {{}, {{variable(), engine::no_bytes}}});
  *state_ = other.state();
}

void NDArray::copy_from_host(const void* data, size_t count) const {
  check_count(shape(), count);
  set_meaning(meaning_of(dtype()));
  if (is_sparse()) {
    const NDArray source = borrow(const_cast<void*>(data), {shape(), dtype()}, nullptr);
    return engine::run_here([&] { sparse::store(source, *this); }, {{}, {as_written()}});
  }
  engine::run_here([&] { device_for(context()).copy_from_host(view().data, data, type().bytes()); },
                   {{}, {as_written()}});
}

void NDArray::copy_to_host(void* data, size_t count) const {
  check_count(shape(), count);
  read([&](const View& values) { device_for(context()).copy_to_host(data, values.data, values.bytes()); });
}

void NDArray::read(FunctionRef<void(const View&)> reader) const {
  engine::run_here([&] { reader(sparse::as_dense(*this).view()); }, {{variable()}, {}});
}

void NDArray::wait_to_read() const {
  if (!is_none()) engine::run_here([] {}, {{variable()}, {}});
}

void NDArray::wait_to_write() const {
  if (!is_none()) engine::run_here([] {}, {{variable()}, {variable()}});
}

View NDArray::view() const {
  require_dense("address");
  return {state().chunk->data() + state().byte_offset, shape(), dtype()};
}

SparseContent& NDArray::sparse() const { return *state().chunk->sparse; }

void* NDArray::expose() const {
  engine::raise_if_failed(*variable());
  const ForkDelay may_allocate;  // elsewhere a task does, and forks wait for those
  void* const address = view().data;
  ++state().chunk->exposures;
  variable()->set_starts_blank(false);
  return address;
}

// In this order, so that whoever finds the storage private again also finds the new version.
void NDArray::end_exposure() const noexcept {
  ++state_->chunk->ended_exposures;
  --state_->chunk->exposures;
}

bool NDArray::is_exposed() const { return state().chunk->exposures > 0; }

uint64_t NDArray::version() const { return variable()->version() + state().chunk->ended_exposures; }

engine::Variable* NDArray::variable() const { return &state().chunk->variable; }

engine::Write NDArray::as_written() const {
  const State& own = state();
  engine::Extent extent{own.byte_offset};
  if (!is_sparse() && own.byte_offset + own.type.bytes() < own.chunk->bytes)
    extent.end = own.byte_offset + own.type.bytes();
  return {&own.chunk->variable, extent};
}

std::pair<uint64_t, size_t> NDArray::location() const { return {state().chunk->id, state().byte_offset}; }

bool NDArray::overlaps(const NDArray& other) const {
  const State& a = state();
  const State& b = other.state();
  if (a.chunk != b.chunk) return false;
  return is_sparse() ||
         (a.byte_offset < b.byte_offset + b.type.bytes() && b.byte_offset < a.byte_offset + a.type.bytes());
}

bool NDArray::is_whole_storage() const { return is_sparse() || type().bytes() == state().chunk->bytes; }

Meaning NDArray::meaning() const { return state().chunk->meaning.load(std::memory_order_relaxed); }

void NDArray::set_meaning(Meaning meaning) const {
  if (meaning == this->meaning()) return;
  state().chunk->meaning.store(is_whole_storage() ? meaning : Meaning::unknown, std::memory_order_relaxed);
}

std::shared_ptr<TapeEntry>& NDArray::tape_entry() const { return state().tape_entry; }

std::atomic<int>& NDArray::tape_readers() const { return state().chunk->tape_readers; }

}  // namespace mx
