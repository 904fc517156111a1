#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "shardmesh/comm/exchange.hpp"

// What stands between an Exchange and the transports.
namespace shardmesh::detail {

struct Transfer {
  View view;  ///< Only read, if this is a send.
  DType wire = DType::u8;
  Combine combine = Combine::replace;
  TransferId after = no_transfer;
  TransferId next = no_transfer;  ///< In its stream.
  Index size = 0;                 ///< Elements.
  Index moved = 0;                ///< Elements read from the view, or written to it.
  std::vector<TransferId> joined;

  Index wire_bytes() const { return size * size_of(wire); }
};

/// The transfers of one exchange, indexed by TransferId.
class Transfers {
 public:
  Transfers() { list_.reserve(4); }

  TransferId add(Transfer transfer) {
    list_.push_back(std::move(transfer));
    return static_cast<TransferId>(list_.size()) - 1;
  }
  Transfer& operator[](TransferId id) { return list_[id]; }
  bool contains(TransferId id) const { return id >= no_transfer && id < std::ssize(list_); }

  bool done(TransferId id) const {
    // A transfer without elements only stands for those that it comes after.
    for (; id != no_transfer && list_[id].size == 0; id = list_[id].after) {
      for (const TransferId other : list_[id].joined) {
        if (!done(other)) return false;
      }
    }
    return id == no_transfer || list_[id].moved == list_[id].size;
  }

 private:
  std::vector<Transfer> list_;
};

/// The transfers of one exchange that go one way between this rank and one peer, in order.
class Stream {
 public:
  explicit Stream(Transfers& transfers) : transfers_(transfers) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Abandons what is unfinished, without blocking.
  virtual ~Stream() = default;

  void append(TransferId id) {
    if (head_ == no_transfer) head_ = id;
    if (tail_ != no_transfer) transfers_[tail_].next = id;
    tail_ = id;
  }
  /// Moves a bounded amount without blocking, and says whether anything moved.
  virtual bool advance() = 0;
  /// Whether everything appended is done and has left this rank.
  virtual bool idle() const { return head_ == no_transfer; }

  /// The first unfinished transfer, if there is one and it may start.
  Transfer* ready() const {
    if (head_ == no_transfer || !transfers_.done(transfers_[head_].after)) return nullptr;
    return &transfers_[head_];
  }
  /// Reads the next `count` elements of the ready transfer, in its wire type.
  void read(Index count, std::byte* packed);
  /// Writes the next `count` elements of the ready transfer.
  void write(Index count, const std::byte* packed);
  /// Counts elements of the ready transfer as moved.
  void step(Index count) {
    Transfer& transfer = transfers_[head_];
    transfer.moved += count;
    if (transfer.moved == transfer.size) head_ = transfer.next;
  }

 protected:
  Transfers& transfers() const { return transfers_; }
  TransferId head() const { return head_; }

 private:
  Transfers& transfers_;
  TransferId head_ = no_transfer;
  TransferId tail_ = no_transfer;
};

/// The way to one peer. Both ends number their common exchanges alike.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  virtual std::unique_ptr<Stream> open_sending(Transfers& transfers, std::uint64_t exchange) = 0;
  virtual std::unique_ptr<Stream> open_receiving(Transfers& transfers, std::uint64_t exchange) = 0;
  /// Says that this rank has left an exchange unfinished, so that its data can be dropped.
  virtual void abandon(std::uint64_t /*exchange*/) {}
};

/// Throws because the two ends of a transfer disagree on its length.
[[noreturn]] void fail_on_length(int peer, Index expected_bytes);

/// The link from a rank to itself.
std::unique_ptr<Link> make_self_link(int rank);

/// The bytes that a shared-memory ring of `capacity` takes; `capacity` is a multiple of 64.
Index ring_bytes(Index capacity);

/// A link through two zeroed rings in shared memory, one each way.
std::unique_ptr<Link> make_ring_link(int peer, std::byte* outgoing, std::byte* incoming,
                                     Index capacity);

/// A link through MPI messages of at most `chunk_bytes`.
std::unique_ptr<Link> make_message_link(MPI_Comm comm, int peer, Index chunk_bytes);

}  // namespace shardmesh::detail
