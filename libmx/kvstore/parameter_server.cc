#include <algorithm>

#include "backend.h"
#include "job.h"
#include "mx/common/error.h"
#include "mx/formats/array_file.h"

/// \file
/// dist_async. Each key lives on one rank, which applies pushes as they come.
///
/// No engine task ever waits for another rank: only the callers of `push` and `pull` do. An updater needs
/// the engine, and in Python the interpreter's lock, so a full queue or a fork could otherwise block it for
/// good.

namespace mx::kvstore {
namespace {

/// Posts `message` with the values of `array` once they are computed, or its refusal if that fails.
void post_when_ready(Postbox& postbox, const Message& message, const NDArray& array, const Message& refusal) {
  const auto start = [=, &postbox](const engine::Completion& complete, bool has_failed_input) {
    Message filled = has_failed_input ? refusal : message;
    std::exception_ptr error;
    try {
      if (!has_failed_input) {
        const View values = array.view();
        filled.body.reserve(values.bytes() + sizeof(Message::Header));
        filled.body.assign(values.as<char>(), values.as<char>() + values.bytes());
      }
    } catch (const std::exception&) {
      error = std::current_exception();
      filled = refusal;
    }
    postbox.post(std::move(filled));
    complete(error);
  };
  engine::push_async(start, {{array.variable()}, {}});
}

NDArray array_from(const mpi::Bytes& bytes, const TensorType& type) {
  require(bytes.size() == type.bytes(), "a message of ", bytes.size(), " bytes cannot hold ", type);
  const NDArray array(type);
  std::ranges::copy(bytes, array.view().as<char>());
  return array;
}

mpi::Bytes record_of(const NDArray& array) {
  const std::string record = array_to_bytes(array);
  return {record.begin(), record.end()};
}

NDArray array_from_record(const mpi::Bytes& bytes) { return array_from_bytes({bytes.data(), bytes.size()}); }

NDArray pushed_array(const Message& request, const TensorType& type) {
  if (request.header.is_sparse) return array_from_record(request.body);
  const float threshold = request.header.threshold;
  if (threshold <= 0) return array_from(request.body, type);
  return decode(array_from(request.body, {{std::ssize(request.body)}, DType::uint8}), type, threshold);
}

mpi::Bytes wait_for(std::future<Message> future, const Slot& slot) {
  if (future.wait_for(mpi::patience()) != std::future_status::ready)
    mpi::end_job(text("gave up waiting for the rank that holds ", slot.name(), " ", mpi::patience_text()));
  Message answer = future.get();
  if (answer.header.kind == Message::Kind::error)
    fail(slot.name(), ": ", std::string_view(answer.body.data(), answer.body.size()));
  return std::move(answer.body);
}

/// The keys that this rank holds.
class Shard {
 public:
  explicit Shard(Postbox& postbox) : postbox_(postbox) {}

  void add(const Slot& slot, const NDArray& value) {
    const std::lock_guard lock(mutex_);
    held_[slot.index] = {slot, value};
  }

  void set_updater(Updater updater) {
    const std::lock_guard lock(mutex_);
    updater_ = std::move(updater);
  }

  void answer(const Message& request) {
    const std::lock_guard lock(mutex_);
    const auto& [slot, stored] = held_.at(request.header.key_index);
    if (request.header.kind == Message::Kind::push) {
      merge(updater_, slot, pushed_array(request, slot.type), stored);
      postbox_.post(request.reply());
    } else if (request.header.is_sparse) {
      const NDArray rows = rows_of(stored, request.body.data(), request.body.size() / sizeof(int64_t));
      postbox_.post(request.reply(record_of(rows)));
    } else if (stored.is_sparse()) {
      postbox_.post(request.reply(record_of(stored)));
    } else {
      post_when_ready(postbox_, request.reply(), stored, request.refusal("its update failed"));
    }
  }

 private:
  Postbox& postbox_;
  std::mutex mutex_;
  std::map<int, std::pair<Slot, NDArray>> held_;
  Updater updater_;
};

class ParameterServer : public Backend {
 public:
  ParameterServer() {
    postbox_.open(id_, [this](const Message& request) { shard_.answer(request); });
  }

  ~ParameterServer() override {
    if (!job_.is_usable()) return;
    try {
      if (waits_before_exit) meet("the closing");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others hear of it when they ask
    }
    postbox_.close(id_);
  }

  int rank() const override { return job_.rank(); }
  int size() const override { return job_.size(); }

  void init(const Slot& slot, const NDArray& value) override {
    const auto holder = static_cast<int>(std::ranges::min_element(bytes_held_) - bytes_held_.begin());
    const Label label{text("init of ", slot.name(), " in store ", id_), text(value.type())};
    const NDArray first = value_of_first_rank(job_.collectives(), label, value);
    if (holder == rank()) shard_.add(slot, first);
    job_.collectives().meet(label);  // before anyone asks for it
    bytes_held_[holder] += slot.type.bytes();
    routes_.push_back({slot, holder});
  }

  void push(const Slot& slot, std::span<const NDArray> values, int /*priority*/) override {
    Postbox& postbox = job_.postbox();
    Route& route = routes_[slot.index];
    route.finish_push();  // so that messages cannot pile up
    const NDArray sum = sum_of(values);
    if (sum.is_sparse()) {
      route.last_push = ask_sparse(Message::Kind::push, route, record_of(sum));
      return;
    }
    const NDArray body = compressor.is_on() ? compressor.encode(slot, 0, sum) : sum;
    Message request{{Message::Kind::push, id_, slot.index, compressor.threshold()}, {}, route.holder};
    route.last_push = postbox.expect_answer(request);
    Message refusal = request.refusal("the pushed array could not be computed");
    refusal.peer = rank();
    post_when_ready(postbox, request, body, refusal);
  }

  void pull(std::span<const Pull> pulls) override {
    Postbox& postbox = job_.postbox();
    std::vector<std::future<Message>> answers;
    for (const Pull& pull : pulls) {
      Route& route = routes_[pull.slot->index];
      route.finish_push();
      Message request{{Message::Kind::pull, id_, pull.slot->index}, {}, route.holder};
      answers.push_back(postbox.expect_answer(request));
      postbox.post(request);
    }
    for (size_t index = 0; index < pulls.size(); ++index) {
      const auto& [slot, target] = pulls[index];
      const mpi::Bytes answer = wait_for(std::move(answers[index]), *slot);
      copy_array(
          slot->storage == StorageType::dense ? array_from(answer, slot->type) : array_from_record(answer),
          target);
    }
  }

  NDArray pull_rows(const Slot& slot, std::span<const int64_t> rows) override {
    job_.check_usable();  // a forked child would wait for its parent's push
    Route& route = routes_[slot.index];
    route.finish_push();
    const auto* bytes = reinterpret_cast<const char*>(rows.data());
    return array_from_record(
        wait_for(ask_sparse(Message::Kind::pull, route, {bytes, bytes + rows.size_bytes()}), slot));
  }

  void set_updater(Updater updater) override {
    // Each push must find the updater that its own rank had set when it pushed.
    meet("a change of updater");
    shard_.set_updater(std::move(updater));
    meet("a change of updater");
  }

  void barrier() override { meet("a barrier"); }

 private:
  struct Route {
    Slot slot;
    int holder = 0;
    std::future<Message> last_push;

    void finish_push() {
      if (last_push.valid()) wait_for(std::move(last_push), slot);
    }
  };

  std::future<Message> ask_sparse(Message::Kind kind, const Route& route, mpi::Bytes body) {
    Message request{{.kind = kind, .store = id_, .key_index = route.slot.index, .is_sparse = true},
                    std::move(body),
                    route.holder};
    std::future<Message> answer = job_.postbox().expect_answer(request);
    job_.postbox().post(std::move(request));
    return answer;
  }

  void meet(const char* occasion) {
    Collectives& collectives = job_.collectives();
    for (Route& route : routes_) route.finish_push();
    collectives.meet({text(occasion, " of store ", id_)});
  }

  Job& job_ = Job::get();
  int id_ = job_.new_store_id();
  Postbox& postbox_ = job_.postbox();  // the process may begin to exit while the destructor waits
  Shard shard_{postbox_};
  std::vector<size_t> bytes_held_ = std::vector<size_t>(job_.size());
  std::vector<Route> routes_;
};

}  // namespace

std::unique_ptr<Backend> make_parameter_server() { return std::make_unique<ParameterServer>(); }

}  // namespace mx::kvstore
