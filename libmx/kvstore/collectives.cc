#include "collectives.h"

#include <future>

#include "mx/common/error.h"

namespace mx::kvstore {

using State = Offer::State;

Collectives::Collectives(mpi::Communicator ranks)
    : ranks_(ranks), thread_(mpi::start_thread([this] { serve(); })) {}

NDArray Collectives::sum(const Label& label, const NDArray& input) {
  const NDArray output(input.type(), input.context());
  push(label, Exchange::sum, input, output);
  return output;
}

NDArray Collectives::gather(const Label& label, const NDArray& input) {
  const NDArray output({{ranks_.size(), input.shape().elements()}, input.dtype()}, input.context());
  push(label, Exchange::gather, input, output);
  return output;
}

void Collectives::push(const Label& label, Exchange exchange, const NDArray& input, const NDArray& output) {
  const auto start = [=, this](const engine::Completion& complete, bool has_failed_input) {
    submit({{label, has_failed_input ? State::failed : State::ready},
            exchange,
            input,
            output,
            [this, complete](const std::exception_ptr& error) {
              complete(error);
              const std::lock_guard lock(mutex_);
              --unfinished_;
              changed_.notify_all();
            }});
  };
  std::unique_lock lock(mutex_);
  ++unfinished_;
  engine::Variable& turn = turns_[label.name];
  lock.unlock();
  // No bytes are declared: holding the caller back here would keep it from pushing the gradients that
  // backward finishes first. Whatever reads the result is held back as usual.
  engine::push_async(start, {{input.variable()}, {output.variable(), &turn}});
}

void Collectives::meet(const Label& label) { block_on({label, State::blocking}, {}); }

void Collectives::broadcast(const Label& label, const NDArray& array) {
  array.wait_to_write();
  block_on({label, State::blocking}, array);
}

void Collectives::leave() {
  block_on({{"the end of its program"}, State::leaving}, {});
  thread_.join();
}

void Collectives::block_on(const Offer& offer, const NDArray& array) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return unfinished_ == 0; });
  }
  const auto outcome = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> done = outcome->get_future();
  submit(
      {offer, std::nullopt, {}, array, [=](const std::exception_ptr& error) { outcome->set_value(error); }});
  if (const std::exception_ptr error = done.get()) std::rethrow_exception(error);
}

void Collectives::submit(Operation operation) {
  operation.ready_since = mpi::Clock::now();
  const std::lock_guard lock(mutex_);
  submitted_.push_back(std::move(operation));
  changed_.notify_all();
}

void Collectives::serve() {
  std::vector<Operation> waiting;
  bool made_progress = true;
  while (!has_left_) {
    {
      std::unique_lock lock(mutex_);
      const auto has_news = [&] { return !submitted_.empty(); };
      if (waiting.empty()) {
        changed_.wait(lock, has_news);
      } else if (!made_progress) {
        // News on another rank shows only in a round, so there must be one now and then.
        changed_.wait_for(lock, std::chrono::milliseconds(1), has_news);
      }
      std::ranges::move(std::exchange(submitted_, {}), std::back_inserter(waiting));
    }
    made_progress = run_round(waiting);
  }
}

bool Collectives::run_round(std::vector<Operation>& waiting) {
  const Operation& oldest = waiting.front();
  // A rank that is done waits for the others however long they take.
  const auto limit = oldest.offer.state == State::leaving ? mpi::Clock::duration::max() : mpi::patience();
  if (mpi::Clock::now() - oldest.ready_since > limit) {
    mpi::end_job(text("rank ", ranks_.rank(), " gave up waiting for the others to come to ",
                      oldest.offer.label.name, " ", mpi::patience_text()));
  }
  Offers own;
  for (const Operation& operation : waiting) own.push_back(operation.offer);
  std::vector<Offers> by_rank;
  for (const std::string& bytes : ranks_.all_gather(to_bytes(own), limit))
    by_rank.push_back(offers_from(bytes));

  const std::vector<Decision> decisions = decide(by_rank, ranks_.rank());
  Batch batch(ranks_);
  for (const auto& [index, error] : decisions) {
    Operation& operation = waiting[index];
    const auto finish = [&operation](const std::exception_ptr& failure = nullptr) {
      std::exchange(operation.complete, nullptr)(failure);
    };
    if (!error.empty()) {
      finish(std::make_exception_ptr(Error(error)));
    } else if (operation.exchange) {
      batch.add(*operation.exchange, operation.input.view(), operation.output.view(), finish);
    } else {
      if (!operation.output.is_none())
        ranks_.broadcast(operation.output.view().data, static_cast<int64_t>(operation.output.type().bytes()));
      has_left_ = operation.offer.state == State::leaving;
      finish();
    }
  }
  batch.flush();
  std::erase_if(waiting, [](const Operation& operation) { return !operation.complete; });
  return !decisions.empty();
}

}  // namespace mx::kvstore
