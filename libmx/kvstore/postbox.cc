#include "postbox.h"

#include <cstring>
#include <list>

#include "mx/common/error.h"

namespace mx::kvstore {
namespace {

using namespace std::chrono_literals;
using Header = Message::Header;

// The header travels after the body, so that neither side has to move the body.
mpi::Bytes to_bytes(Message message) {
  const auto* header = reinterpret_cast<const char*>(&message.header);
  message.body.insert(message.body.end(), header, header + sizeof(Header));
  return std::move(message.body);
}

Message message_from(mpi::Bytes bytes, int sender) {
  Header header;
  const size_t body_bytes = bytes.size() - sizeof(Header);
  std::memcpy(&header, bytes.data() + body_bytes, sizeof(Header));
  bytes.resize(body_bytes);
  return {header, std::move(bytes), sender};
}

struct Sending {
  mpi::Bytes bytes;
  mpi::Request request = nullptr;
};

}  // namespace

Message Message::reply(mpi::Bytes answer) const {
  return {{.kind = Kind::reply, .ticket = header.ticket}, std::move(answer), peer};
}

Message Message::refusal(std::string_view reason) const {
  return {{.kind = Kind::error, .ticket = header.ticket}, {reason.begin(), reason.end()}, peer};
}

void Postbox::open(int store, Handler handler) {
  const std::lock_guard lock(handlers_mutex_);
  handlers_[store] = std::move(handler);
  if (!thread_.joinable()) thread_ = mpi::start_thread([this] { serve(); });
}

void Postbox::close(int store) {
  const std::lock_guard lock(handlers_mutex_);
  handlers_.erase(store);
}

std::future<Message> Postbox::expect_answer(Message& request) {
  const std::lock_guard lock(mutex_);
  request.header.ticket = next_ticket_++;
  return expected_[request.header.ticket].get_future();
}

void Postbox::post(Message message) {
  const std::lock_guard lock(mutex_);
  outgoing_.push_back(std::move(message));
  changed_.notify_all();
}

void Postbox::wait_for_replies() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, mpi::patience(), [&] { return expected_.empty(); }))
    mpi::end_job(text("gave up waiting for an answer from another rank ", mpi::patience_text()));
}

void Postbox::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

void Postbox::deliver(Message message) {
  if (message.header.kind == Message::Kind::reply || message.header.kind == Message::Kind::error) {
    const std::lock_guard lock(mutex_);
    auto expected = expected_.extract(message.header.ticket);
    expected.mapped().set_value(std::move(message));
    changed_.notify_all();
    return;
  }
  try {
    const std::lock_guard lock(handlers_mutex_);
    const auto handler = handlers_.find(message.header.store);
    require(handler != handlers_.end(), "it has closed its store");
    handler->second(message);
  } catch (const std::exception& error) {
    post(message.refusal(text("rank ", ranks_.rank(), ": ", error.what())));
  }
}

void Postbox::serve() {
  std::list<Sending> sending;
  mpi::Clock::time_point last_busy = mpi::Clock::now();
  while (true) {
    std::vector<Message> outgoing;
    {
      // MPI cannot wake a thread, so this one looks: often while messages flow, and seldom otherwise.
      const auto pause = std::min<mpi::Clock::duration>((mpi::Clock::now() - last_busy) / 8, 2ms);
      std::unique_lock lock(mutex_);
      if (pause > 10us) changed_.wait_for(lock, pause, [&] { return !outgoing_.empty(); });
      if (is_stopping_ && sending.empty()) return;
      outgoing.swap(outgoing_);
    }
    for (Message& message : outgoing) {
      const int target = message.peer;
      if (target == ranks_.rank()) {
        deliver(std::move(message));
        continue;
      }
      Sending& next = sending.emplace_back(Sending{to_bytes(std::move(message))});
      next.request = ranks_.send(next.bytes, target);
    }
    const size_t sent = sending.remove_if([](Sending& each) { return mpi::is_complete(each.request); });
    auto received = ranks_.try_receive();
    if (received) deliver(message_from(std::move(received->first), received->second));
    if (received || sent > 0 || !outgoing.empty()) last_busy = mpi::Clock::now();
  }
}

}  // namespace mx::kvstore
