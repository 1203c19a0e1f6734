#include "backend.h"
#include "job.h"
#include "mx/common/fork.h"
#include "mx/ndarray/sparse.h"

/// \file
/// The stores in which each process holds all values, and updates them itself.

namespace mx::kvstore {
namespace {

/// By itself, the store of one process.
class Replica : public Backend {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void barrier() override {}

  // By index, since an earlier attempt may have got no further than this.
  void init(const Slot& slot, const NDArray& value) override {
    const ForkDelay whole;
    values_.resize(slot.index + 1);
    values_[slot.index] = value;
  }

  void push(const Slot& slot, std::span<const NDArray> values, int priority) override {
    const NDArray sum = total(slot, values, priority);
    // A sum that is not the caller's own array need not be copied.
    if (!updater_ && sum.variable() != values[0].variable()) return store(slot, sum);
    const Updater updater = updater_;  // it may replace itself
    NDArray stored = values_[slot.index];
    // A sparse sum that replaces a dense value stays sparse, until an updater needs the value.
    if (updater) {
      stored = to_storage(stored, slot.storage);
    } else if (stored.storage() != sum.storage()) {
      stored = NDArray(sum.type());
    }
    store(slot, stored);
    merge(updater, slot, sum, stored);
  }

  void pull(std::span<const Pull> pulls) override {
    for (const auto& [slot, target] : pulls) copy_array(values_[slot->index], target);
  }

  NDArray pull_rows(const Slot& slot, std::span<const int64_t> rows) override {
    return rows_of(values_[slot.index], rows.data(), rows.size());
  }

  void set_updater(Updater updater) override {
    const ForkDelay whole;
    updater_.swap(updater);
  }

 private:
  void store(const Slot& slot, NDArray value) {
    const ForkDelay whole;
    std::swap(values_[slot.index], value);
  }

  virtual NDArray total(const Slot& slot, std::span<const NDArray> values, int /*priority*/) {
    if (!compressor.is_on() || std::ranges::any_of(values, &NDArray::is_sparse)) return sum_of(values);
    std::vector<NDArray> arrived;
    for (const NDArray& value : values) {
      const NDArray codes = compressor.encode(slot, arrived.size(), value);
      arrived.push_back(decode(codes, slot.type, compressor.threshold()));
    }
    return sum_of(arrived);
  }

  std::vector<NDArray> values_;
  Updater updater_;
};

/// All ranks apply the same sums to the same values, and so stay equal.
class Synchronous : public Replica {
 public:
  int rank() const override { return job_.rank(); }
  int size() const override { return job_.size(); }
  void barrier() override { job_.collectives().meet({text("a barrier of ", name_)}); }

  void init(const Slot& slot, const NDArray& value) override {
    const Label label{text("init of ", slot.name(), " in ", name_), text(value.type())};
    Replica::init(slot, value_of_first_rank(job_.collectives(), label, value));
  }

 private:
  NDArray total(const Slot& slot, std::span<const NDArray> values, int priority) override {
    const NDArray own = sum_of(values);
    Label label{text("a push of ", slot.name(), " to ", name_), text(own.type()), priority};
    if (own.is_sparse()) return sum_of(gather_sparse(job_.collectives(), label, own));
    if (!compressor.is_on()) return job_.collectives().sum(label, own);
    label.details += text(" compressed with threshold ", compressor.threshold());
    const NDArray codes = job_.collectives().gather(label, compressor.encode(slot, 0, own));
    return decode(codes, slot.type, compressor.threshold());
  }

  Job& job_ = Job::get();
  std::string name_ = text("store ", job_.new_store_id());
};

}  // namespace

std::unique_ptr<Backend> make_local_backend() { return std::make_unique<Replica>(); }

std::unique_ptr<Backend> make_synchronous_backend() { return std::make_unique<Synchronous>(); }

}  // namespace mx::kvstore
