#include "sparse/sparse_sum.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "comm/parts.hpp"
#include "shardmesh/core/threads.hpp"
#include "sparse/blocks.hpp"

namespace shardmesh::detail {

Partition::Partition(std::vector<Range> parts) : parts_(std::move(parts)) {
  for (const Range part : parts_) {
    for (const Range block : cut_in_blocks(part)) blocks_.push_back(block);
    first_blocks_.push_back(std::ssize(blocks_));
  }
}

std::span<const Range> Partition::blocks(int owner) const {
  return slice(blocks(), numbers(owner));
}

SparseRoute cheaper_route(const Group& group, Index length, Index values, Index bytes) {
  const int spanned = node_count(group);
  const double ranks = group.size(), own = static_cast<double>(bytes);
  // Without a network, each rank counts as a node.
  const double nodes = spanned > 1 ? spanned : ranks;
  const double per_node = ranks / nodes;
  const auto summed_bytes = [&](double terms) {
    const double missed =
        1 - static_cast<double>(values) / static_cast<double>(std::max<Index>(length, 1));
    const auto filled = static_cast<Index>(block_size * (1 - std::pow(missed, terms)));
    return static_cast<double>(coded_block_bytes(block_size, filled, 0)) / block_size * length;
  };
  const double gathered = (ranks - per_node) * own;
  const double owned =
      ((per_node > 1 ? summed_bytes(per_node) : own) + summed_bytes(ranks)) * (nodes - 1) / ranks;
  const bool below_dense = own * ranks <= 2.0 * sizeof(float) * length;
  return below_dense && gathered <= owned ? SparseRoute::all_gather : SparseRoute::owners;
}

SparseSum::SparseSum(Exchange& exchange, const Partition& partition, const Message& own,
                     std::span<float> gradient, std::span<float> residual, float scale)
    : exchange_(exchange),
      group_(exchange.group()),
      tree_(group_),
      partition_(partition),
      own_(own),
      gradient_(gradient),
      residual_(residual),
      scale_(scale),
      residual_is_due_(partition.blocks().size(), residual.empty() ? 0 : 1) {}

Request SparseSum::trade(const Round& round, FunctionRef<void(Index)> arrived) {
  std::vector<Index> sent(round.sends.size()), expected(round.receives.size());
  std::vector<TransferId> lengths;
  for (std::size_t i = 0; i < sent.size(); ++i) {
    sent[i] = std::ssize(round.sends[i].bytes);
    exchange_.send(round.sends[i].peer, std::span(&sent[i], 1));
  }
  for (const Outgoing& send : round.sends) exchange_.send(send.peer, send.bytes);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    lengths.push_back(exchange_.receive(round.receives[i].peer, std::span(&expected[i], 1)));
  }
  co_await exchange_.done(exchange_.join(lengths));

  std::vector<Buffer> buffers;
  std::vector<TransferId> payloads;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Buffer& buffer = buffers.emplace_back(expected[i]);
    payloads.push_back(exchange_.receive(round.receives[i].peer, buffer.as<std::byte>()));
  }
  for (Index i = 0; i < std::ssize(payloads); ++i) {
    co_await exchange_.done(payloads[i]);
    *round.receives[i].message = Message(round.receives[i].blocks, std::move(buffers[i]));
    if (arrived) arrived(i);
  }
  co_await exchange_.all();
}

void SparseSum::clear_block(Index block) {
  const Range range = partition_.blocks()[block];
  const std::span<float> values = slice(gradient_, range);
  if (std::exchange(residual_is_due_[block], 0) == 0) {
    std::memset(values.data(), 0, values.size_bytes());
    return;
  }
  kernels::move_out(values, &residual_[range.begin]);
  own_.add_to(block, -1, slice(residual_, range));
}

void SparseSum::keep_remaining_residual() {
  parallel_for(std::ssize(residual_is_due_), [&](Index block) {
    if (residual_is_due_[block] != 0) clear_block(block);
  });
}

void SparseSum::write_blocks(Range blocks, std::span<const Term> terms, float scale) {
  parallel_for(blocks.size(), [&](Index index) {
    const Index block = blocks.begin + index;
    const std::span<float> values = slice(gradient_, partition_.blocks()[block]);
    clear_block(block);
    for (const Term& term : terms) term.message->add_to(block - term.first_block, scale, values);
  });
}

std::vector<SparseSum::Term> SparseSum::terms_of(int owner,
                                                 std::span<const Message> received) const {
  std::vector<Term> terms{{&own_, 0}};
  for (const Message& message : received)
    terms.push_back({&message, partition_.numbers(owner).begin});
  return terms;
}

Message SparseSum::code_part(int owner, const Resparsifier& resparsify) const {
  const std::span<float> part = slice(gradient_, partition_.part(owner));
  Selection selection = resparsify ? resparsify(part) : Selection{};
  if (!selection.pick) {
    selection.pick = [=](Range block, Picks picks) {
      return kernels::pick_above(slice(part, block), 0, picks);
    };
  }
  return {cut_in_blocks({0, std::ssize(part)}), selection};
}

Request SparseSum::by_all_gather() {
  // In a few waves, so that one is written out while the next travels.
  const Range all{0, std::ssize(partition_.blocks())};
  const Index waves = std::clamp<Index>(all.size() / 32, 1, 16), peers = group_.size() - 1;
  std::vector<Message> messages(waves * group_.size());
  const auto message = [&](Index wave, int rank) { return &messages[wave * group_.size() + rank]; };
  Round round;
  for (Index wave = 0; wave < waves; ++wave) {
    const Range blocks = balanced_part(all, waves, wave);
    for (int step = 1; step <= peers; ++step) {
      const int source = ring_neighbour(group_, -step);
      round.sends.push_back({ring_neighbour(group_, step), own_.bytes(blocks)});
      round.receives.push_back({source, slice(partition_.blocks(), blocks), message(wave, source)});
    }
  }
  const auto write_wave = [&](Index wave) {
    const Range blocks = balanced_part(all, waves, wave);
    std::vector<Term> terms(group_.size());
    for (int rank = 0; rank < group_.size(); ++rank) {
      terms[rank] =
          rank == group_.rank() ? Term{&own_, 0} : Term{message(wave, rank), blocks.begin};
    }
    write_blocks(blocks, terms, scale_);
  };
  const auto arrived = [&](Index receive) {
    if ((receive + 1) % peers == 0) write_wave(receive / peers);
  };
  co_await trade(round, arrived);
  for (Index wave = 0; peers == 0 && wave < waves; ++wave) write_wave(wave);
}

Request SparseSum::to_owners() {
  std::vector<std::vector<Message>> received(group_.size());
  std::vector<Message> node_sums(group_.size());
  for (const bool near : {true, false}) {
    Round round;
    for (int owner = 0; owner < group_.size(); ++owner) {
      const auto children = tree_.children(owner);
      received[owner].resize(children.size());
      for (std::size_t i = 0; i < children.size(); ++i) {
        if (tree_.is_near(children[i]) != near) continue;
        round.receives.push_back({children[i], partition_.blocks(owner), &received[owner][i]});
      }
      if (owner == group_.rank() || tree_.is_near(tree_.parent(owner)) != near) continue;
      std::span<const std::byte> bytes = own_.bytes(partition_.numbers(owner));
      if (!children.empty()) {
        write_blocks(partition_.numbers(owner), terms_of(owner, received[owner]), 1);
        node_sums[owner] = code_part(owner, nullptr);
        bytes = node_sums[owner].bytes();
      }
      round.sends.push_back({tree_.parent(owner), bytes});
    }
    co_await trade(round);
  }
  const int rank = group_.rank();
  write_blocks(partition_.numbers(rank), terms_of(rank, received[rank]), scale_);
}

Request SparseSum::from_owners(const Resparsifier& resparsify) {
  std::vector<Message> sums(group_.size());
  sums[group_.rank()] = code_part(group_.rank(), resparsify);
  for (const bool near : {false, true}) {
    Round round;
    for (int owner = 0; owner < group_.size(); ++owner) {
      for (const int child : tree_.children(owner)) {
        if (tree_.is_near(child) == near) round.sends.push_back({child, sums[owner].bytes()});
      }
      if (owner == group_.rank() || tree_.is_near(tree_.parent(owner)) != near) continue;
      round.receives.push_back({tree_.parent(owner), partition_.blocks(owner), &sums[owner]});
    }
    co_await trade(round);
  }
  // The owner decodes its part too, so that all ranks have the same bits.
  for (int owner = 0; owner < group_.size(); ++owner) {
    const Term term{&sums[owner], partition_.numbers(owner).begin};
    write_blocks(partition_.numbers(owner), std::span(&term, 1), 1);
  }
}

}  // namespace shardmesh::detail
