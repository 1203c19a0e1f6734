#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>

#include "mpi.h"

namespace mx::kvstore {

struct Message {
  enum class Kind : uint8_t { push, pull, reply, error };

  struct Header {
    Kind kind = Kind::reply;
    int store = 0;
    int key_index = 0;
    float threshold = 0;  ///< Above zero if the body is compressed.
    uint64_t ticket = 0;  ///< A reply has that of its request.
    /// The body of a push is the record of a sparse array; that of a pull lists the rows that are wanted.
    bool is_sparse = false;
  };

  Header header;
  mpi::Bytes body;
  int peer = 0;  ///< The rank that it goes to, or came from.

  /// The answer to this request.
  Message reply(mpi::Bytes answer = {}) const;
  Message refusal(std::string_view reason) const;
};

/// Requests and replies between ranks, sent and received by one thread.
class Postbox {
 public:
  /// Must post one answer to the request, now or later, or else throw.
  using Handler = std::function<void(const Message& request)>;

  explicit Postbox(mpi::Communicator ranks) : ranks_(ranks) {}

  /// Passes the requests for `store` to `handler`, on the postbox's thread.
  void open(int store, Handler handler);
  /// Waits for a handler that is running. Later requests are refused.
  void close(int store);

  /// Gives `request` a ticket, and returns its future answer. The caller must then post it, or its refusal.
  std::future<Message> expect_answer(Message& request);
  /// Never waits.
  void post(Message message);

  void wait_for_replies();
  /// Ends the thread. All ranks must have had their replies.
  void stop();

 private:
  void serve();
  void deliver(Message message);

  mpi::Communicator ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Message> outgoing_;
  std::map<uint64_t, std::promise<Message>> expected_;
  uint64_t next_ticket_ = 0;
  bool is_stopping_ = false;
  std::mutex handlers_mutex_;
  std::map<int, Handler> handlers_;
  std::thread thread_;
};

}  // namespace mx::kvstore
