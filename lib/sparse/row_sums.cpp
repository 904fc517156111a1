#include "shardmesh/sparse/row_sums.hpp"

#include <algorithm>
#include <numeric>

#include "comm/all_reduce.hpp"
#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh {
namespace {

void sort_distinct(std::vector<Index>& rows) {
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
}

/// Each rank's number of distinct rows. One round of messages checks the arguments too.
Counts checked_counts(const Group& group, Index table_rows, std::span<const Index> distinct,
                      Index given_rows, const ConstMatrix& values) {
  struct Call {
    Index count, given_rows, value_rows, first, last, table_rows, cols, dtype;
  };
  const Call own{std::ssize(distinct),
                 given_rows,
                 values.rows,
                 distinct.empty() ? 0 : distinct.front(),
                 distinct.empty() ? -1 : distinct.back(),
                 table_rows,
                 values.cols,
                 static_cast<Index>(values.dtype)};
  std::vector<Call> calls(group.size());
  all_gather(group, std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(calls)));
  Counts counts;
  for (const Call& call : calls) {
    const Call& first = calls.front();
    const auto type = [](const Call& of) { return to_string(static_cast<DType>(of.dtype)); };
    if (call.table_rows != first.table_rows || call.cols != first.cols ||
        call.dtype != first.dtype) {
      fail("sum_rows: the table is {} x {} {} on rank 0, but {} x {} {} on rank {}",
           first.table_rows, first.cols, type(first), call.table_rows, call.cols, type(call),
           counts.size());
    }
    if (call.given_rows != call.value_rows || !is_floating(values.dtype)) {
      fail("sum_rows: rank {} has {} rows of {}: expected {} floating-point rows", counts.size(),
           call.value_rows, type(call), call.given_rows);
    }
    if (call.first < 0 || call.last >= call.table_rows) {
      fail("sum_rows: rank {} has row {}, but the table has {} rows", counts.size(),
           call.first < 0 ? call.first : call.last, call.table_rows);
    }
    counts.push_back(call.count);
  }
  return counts;
}

/// The rows of all ranks: by their lists, or by a flag for each row where that is fewer bytes.
std::vector<Index> rows_of_all(const Group& group, Index table_rows, std::span<const Index> own,
                               const Counts& counts) {
  const Index listed = std::accumulate(counts.begin(), counts.end(), Index{0});
  std::vector<Index> rows;
  if (listed * Index{sizeof(Index)} / 2 <= table_rows) {
    rows.resize(listed);
    all_gather(group, own, std::span(rows), counts);
    sort_distinct(rows);
    return rows;
  }
  std::vector<std::uint8_t> present(table_rows);
  for (const Index row : own) present[row] = 1;
  all_reduce(group, std::span(present), Combine::max);
  for (Index row = 0; row < table_rows; ++row) {
    if (present[row] != 0) rows.push_back(row);
  }
  return rows;
}

}  // namespace

RowSums sum_rows(const Group& group, Index table_rows, std::span<const Index> rows,
                 const ConstMatrix& values, double scale) {
  std::vector<Index> distinct(rows.begin(), rows.end());
  sort_distinct(distinct);
  const Counts counts = checked_counts(group, table_rows, distinct, std::ssize(rows), values);
  RowSums sums{rows_of_all(group, table_rows, distinct, counts)};

  const DType dtype = accumulator_of(values.dtype);
  const Index size = std::ssize(sums.rows) * values.cols;
  sums.storage = Buffer(size * size_of(dtype));
  sums.values = sums.storage.matrix(dtype, std::ssize(sums.rows), values.cols);
  kernels::fill(sums.values, 0);
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const Index place =
        std::lower_bound(sums.rows.begin(), sums.rows.end(), rows[i]) - sums.rows.begin();
    kernels::combine(values.row_block({i, i + 1}), sums.values.row_block({place, place + 1}),
                     Combine::sum);
  }
  detail::ReductionChannels channels(group, "sum_rows", {size});
  detail::reduce(channels, {sums.storage.data(), dtype, size}, {.scale = scale}).wait();
  return sums;
}

}  // namespace shardmesh
