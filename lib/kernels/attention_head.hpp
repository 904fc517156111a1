#pragma once

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/attention.hpp"

namespace shardmesh::kernels {

/// Throws unless the operands fit each other, `output`, and `log_sums` if that is not empty.
void require_consistent(const Attention& attention, const ConstView& output,
                        const ConstView& log_sums);

/// One head of one sequence, as matrices.
class AttentionHead {
 public:
  /// `index` counts the heads of all sequences.
  AttentionHead(const Attention& attention, Index index);

  /// This head's part of an array of [batch, heads, rows, cols], or of [batch, heads, cols].
  template <class Byte>
  BasicMatrix<Byte> of(const BasicView<Byte>& view) const {
    const Index start = sequence_ * view.strides[0] + head_ * view.strides[1];
    Byte* const first = view.data + start * size_of(view.dtype);
    if (view.shape.size() == 3) return {first, view.dtype, 1, view.shape[2], 0, view.strides[2]};
    return {first, view.dtype, view.shape[2], view.shape[3], view.strides[2], view.strides[3]};
  }

  /// The keys that the queries before `query_end` can see all lie before this one.
  Index keys_seen_before(Index query_end) const {
    return std::clamp<Index>(query_end + offset, 0, key_end_);
  }
  /// From `key` to well past the last: lanes that are 0, or minus infinity for a hidden key.
  const std::byte* bias(Index key) const { return bias_.data() + key * size_of(lane); }

 private:
  Index sequence_, head_;

 public:
  ConstMatrix queries, keys, values;
  DType precision, lane;
  double scale;
  /// Query `i` sees the keys up to `i + offset`, whether or not the attention is causal.
  Index offset;

 private:
  Index key_end_;
  Buffer bias_;
};

}  // namespace shardmesh::kernels
