// Between nodes a stream is a series of MPI messages under one tag. Each is staged in a buffer of
// ours, so views may be strided, and an abandoned exchange leaves MPI no pointer to the caller's
// memory.
#include <algorithm>
#include <list>

#include "comm/engine.hpp"
#include "comm/link.hpp"
#include "comm/mpi_call.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh::detail {
namespace {

// Eager messages pile up inside MPI at a receiver that has not asked for them. So an empty
// synchronous message marks each stretch of this many bytes, and a sender stays within two marks.
constexpr Index marked_bytes = Index{4} << 20;
// What all streams together keep posted, though each may always have two messages.
constexpr Index posted_bytes = Index{1} << 20;

struct Message {
  MPI_Request request = MPI_REQUEST_NULL;
  Buffer payload;  ///< Empty for a mark.

  bool test(MPI_Status* status = MPI_STATUS_IGNORE) {
    int complete = 0;
    check_mpi(MPI_Test(&request, &complete, status));
    return complete != 0;
  }
};

std::list<Message>& never_freed() {
  static auto* const messages = new std::list<Message>;
  return *messages;
}

class MessageLink final : public Link {
 public:
  MessageLink(MPI_Comm communicator, int rank, Index chunk)
      : comm(communicator), peer(rank), chunk_bytes(chunk) {
    int* upper_bound = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&upper_bound), &found);
    tags_ = found != 0 ? *upper_bound : 32767;
  }
  ~MessageLink() override {
    collect_orphans();
    for (Message& orphan : orphans_) {
      if (mpi_is_running()) MPI_Request_free(&orphan.request);
    }
    unreclaimable_.splice(unreclaimable_.end(), orphans_);
  }

  std::unique_ptr<Stream> open_sending(Transfers& transfers, std::uint64_t exchange) override;
  std::unique_ptr<Stream> open_receiving(Transfers& transfers, std::uint64_t exchange) override;

  /// Keeps the buffers of an abandoned stream until MPI has finished with them.
  void adopt(std::list<Message>& messages) {
    orphans_.splice(orphans_.end(), messages);
    collect_orphans();
  }

  const MPI_Comm comm;
  const int peer;
  const Index chunk_bytes;

 private:
  void collect_orphans() {
    if (orphans_.empty() || !mpi_is_running()) return;
    orphans_.remove_if([](Message& orphan) {
      int complete = 0;
      return MPI_Test(&orphan.request, &complete, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
             complete != 0;
    });
  }

  int tag_of(std::uint64_t exchange) const { return static_cast<int>(exchange % tags_); }

  std::uint64_t tags_;
  std::list<Message> orphans_;
  // For the few buffers that MPI may still use when the link goes. It never says that it is done.
  std::list<Message>& unreclaimable_ = never_freed();
};

/// What both ends share: how a stream is cut into messages, and those in flight.
class MessageStream : public Stream {
 public:
  MessageStream(Transfers& transfers, MessageLink& link, int tag)
      : Stream(transfers), link_(link), tag_(tag) {}
  ~MessageStream() override {
    engine().posted_message_bytes -= in_flight_bytes_;
    if (!in_flight_.empty()) link_.adopt(in_flight_);
  }

  bool idle() const override { return Stream::idle() && in_flight_.empty(); }

 protected:
  bool may_post() const {
    return in_flight_.size() < 2 || engine().posted_message_bytes < posted_bytes;
  }
  bool mark_is_due() const { return unmarked_bytes_ >= marked_bytes; }

  Index next_count(const Transfer& transfer, Index posted) const {
    return std::min(transfer.size - posted,
                    std::max<Index>(1, link_.chunk_bytes / size_of(transfer.wire)));
  }

  Message& add_message(Index bytes) {
    unmarked_bytes_ += bytes;
    account(bytes);
    return in_flight_.emplace_back(Message{.payload = Buffer(bytes)});
  }

  void drop_oldest() {
    account(-in_flight_.front().payload.size());
    in_flight_.pop_front();
  }

  MessageLink& link_;
  const int tag_;
  std::list<Message> in_flight_;
  Index unmarked_bytes_ = 0;

 private:
  // A tiny message counts as a page, which bounds the number of requests too.
  void account(Index bytes) {
    const Index charge = bytes + (bytes > 0 ? 4096 : bytes < 0 ? -4096 : 0);
    in_flight_bytes_ += charge;
    engine().posted_message_bytes += charge;
  }

  Index in_flight_bytes_ = 0;
};

class MessageSender final : public MessageStream {
 public:
  using MessageStream::MessageStream;
  ~MessageSender() override {
    for (Message& mark : marks_) {
      if (mpi_is_running()) MPI_Request_free(&mark.request);
    }
  }

  bool advance() override {
    bool moved = false;
    for (const Transfer* transfer = ready(); transfer != nullptr && may_post();
         transfer = ready()) {
      if (mark_is_due() && !post_mark()) break;
      const Index count = next_count(*transfer, transfer->moved);
      Message& message = add_message(count * size_of(transfer->wire));
      read(count, message.payload.data());
      check_mpi(MPI_Isend(message.payload.data(), static_cast<int>(message.payload.size()),
                          MPI_BYTE, link_.peer, tag_, link_.comm, &message.request));
      ++engine().counters.messages_sent;
      moved = true;
    }
    for (; !in_flight_.empty() && in_flight_.front().test(); moved = true) drop_oldest();
    return moved;
  }

 private:
  bool post_mark() {
    if (marks_.size() == 2) {
      if (!marks_.front().test()) return false;
      marks_.pop_front();
    }
    check_mpi(MPI_Issend(nullptr, 0, MPI_BYTE, link_.peer, tag_, link_.comm,
                         &marks_.emplace_back().request));
    unmarked_bytes_ = 0;
    return true;
  }

  std::list<Message> marks_;
};

class MessageReceiver final : public MessageStream {
 public:
  using MessageStream::MessageStream;
  ~MessageReceiver() override {
    for (Message& message : in_flight_) {
      if (message.request != MPI_REQUEST_NULL && mpi_is_running()) MPI_Cancel(&message.request);
    }
  }

  bool advance() override {
    post_receives();
    bool moved = false;
    for (; !in_flight_.empty() && oldest_has_arrived(); moved = true) {
      const Buffer& payload = in_flight_.front().payload;
      if (payload.size() > 0) {
        if (ready() == nullptr) break;
        write(payload.size() / size_of(ready()->wire), payload.data());
      }
      drop_oldest();
    }
    return moved;
  }

 private:
  // Runs ahead of the transfers' dependencies, since the data lands in our own buffers.
  void post_receives() {
    while (may_post()) {
      if (posting_ == no_transfer || posted_ == transfers()[posting_].size) {
        const TransferId next = posting_ == no_transfer ? head() : transfers()[posting_].next;
        if (next == no_transfer) return;
        posting_ = next;
        posted_ = 0;
      }
      if (mark_is_due()) {
        unmarked_bytes_ = 0;
        post(0);
      }
      const Transfer& transfer = transfers()[posting_];
      const Index count = next_count(transfer, posted_);
      post(count * size_of(transfer.wire));
      posted_ += count;
    }
  }

  void post(Index bytes) {
    Message& message = add_message(bytes);
    check_mpi(MPI_Irecv(message.payload.data(), static_cast<int>(bytes), MPI_BYTE, link_.peer, tag_,
                        link_.comm, &message.request));
  }

  bool oldest_has_arrived() {
    Message& message = in_flight_.front();
    if (message.request == MPI_REQUEST_NULL) return true;
    MPI_Status status;
    int complete = 0, bytes = 0, kind = MPI_SUCCESS;
    const int code = MPI_Test(&message.request, &complete, &status);
    if (code != MPI_SUCCESS) MPI_Error_class(code, &kind);
    if (kind != MPI_ERR_TRUNCATE) {
      check_mpi(code);
      if (complete == 0) return false;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      if (bytes == message.payload.size()) return true;
    }
    fail_on_length(link_.peer, transfers()[head()].wire_bytes());
  }

  TransferId posting_ = no_transfer;
  Index posted_ = 0;
};

std::unique_ptr<Stream> MessageLink::open_sending(Transfers& transfers, std::uint64_t exchange) {
  return std::make_unique<MessageSender>(transfers, *this, tag_of(exchange));
}

std::unique_ptr<Stream> MessageLink::open_receiving(Transfers& transfers, std::uint64_t exchange) {
  return std::make_unique<MessageReceiver>(transfers, *this, tag_of(exchange));
}

}  // namespace

std::unique_ptr<Link> make_message_link(MPI_Comm comm, int peer, Index chunk_bytes) {
  return std::make_unique<MessageLink>(comm, peer, chunk_bytes);
}

}  // namespace shardmesh::detail
