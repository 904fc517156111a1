#include "shardmesh/kernels/scan.hpp"

#include <algorithm>
#include <vector>

#include "shardmesh/core/threads.hpp"

namespace shardmesh::kernels {
namespace {

constexpr Index elements_per_task = Index{1} << 16;

template <class T>
using Running = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;

/// `count` sums at once, `apart` elements from each other, which hides the latency of an addition.
template <class T>
[[gnu::always_inline]] inline void scan_lanes(const T* from, T* to, Running<T>* sums, Index count,
                                              Index apart, Index length, Index step) {
  for (Index at = 0; at != length * step; at += step) {
    for (Index lane = 0; lane < count; ++lane) {
      sums[lane] += from[at + lane * apart];
      to[at + lane * apart] = static_cast<T>(sums[lane]);
    }
  }
}

template <class T>
void scan(const T* from, T* to, Running<T>* sums, const Shape& shape, bool reverse) {
  const Index outer = shape[0], length = shape[1], inner = shape[2];
  const Index first = reverse ? (length - 1) * inner : 0, step = reverse ? -inner : inner;
  if (inner > 1) {
    constexpr Index width = 2048;
    const Index strips = ceil_div(inner, width);
    const Index grain = ceil_div(elements_per_task, length * std::min(inner, width));
    return parallel_ranges(outer * strips, grain, [&](Range tasks) {
      for (Index task = tasks.begin; task < tasks.end; ++task) {
        const Index row = task / strips, col = task % strips * width;
        const Index at = row * length * inner + first + col;
        scan_lanes(from + at, to + at, sums + row * inner + col, std::min(width, inner - col), 1,
                   length, step);
      }
    });
  }
  constexpr Index together = 4;
  parallel_ranges(outer, round_up(ceil_div(elements_per_task, length), together), [&](Range rows) {
    for (Index row = rows.begin; row < rows.end;) {
      const Index at = row * length + first, count = rows.end - row >= together ? together : 1;
      Running<T> own[together];
      std::copy_n(sums + row, count, own);
      if (count == together) {
        scan_lanes(from + at, to + at, own, together, length, length, step);
      } else {
        scan_lanes(from + at, to + at, own, 1, length, length, step);
      }
      std::copy_n(own, count, sums + row);
      row += count;
    }
  });
}

template <class T>
void select_rows(const ConstMatrix& rows, const Matrix& values, const Matrix& columns, Range run) {
  using Key = std::conditional_t<std::is_same_v<T, BFloat16>, float, T>;
  using Entry = std::pair<Key, Index>;
  const auto ahead = [](const Entry& a, const Entry& b) {
    if (a.first > b.first) return true;
    if (a.first < b.first) return false;
    const bool a_nan = a.first != a.first, b_nan = b.first != b.first;  // NOLINT(misc-redundant-*)
    return a_nan != b_nan ? a_nan : a.second < b.second;
  };
  constexpr Index block = 16;
  const Index wanted = values.cols;
  std::vector<Entry> best;  // A heap, with the least of them on top.
  for (Index row = run.begin; row < run.end; ++row) {
    const T* const line = rows.at<T>(row, 0);
    best.clear();
    for (Index col = 0; col < wanted; ++col) best.emplace_back(line[col], col);
    std::make_heap(best.begin(), best.end(), ahead);
    for (Index begin = wanted; begin < rows.cols; begin += block) {
      const Index end = std::min(rows.cols, begin + block);
      // Most blocks hold nothing new, which a vector comparison finds.
      const Key least = best[0].first;
      int beaten = 0;
#pragma omp simd reduction(+ : beaten)
      for (Index col = begin; col < end; ++col) beaten += !(Key(line[col]) <= least);
      for (Index col = begin; beaten > 0 && col < end; ++col) {
        if (Key(line[col]) <= best[0].first || !ahead({line[col], col}, best[0])) continue;
        std::pop_heap(best.begin(), best.end(), ahead);
        best.back() = {line[col], col};
        std::push_heap(best.begin(), best.end(), ahead);
      }
    }
    std::sort(best.begin(), best.end(), ahead);
    for (Index place = 0; place < wanted; ++place) {
      *values.at<T>(row, place) = line[best[place].second];
      *columns.at<Index>(row, place) = best[place].second;
    }
  }
}

}  // namespace

void running_sums(const ConstView& from, const View& to, const View& sums, bool reverse) {
  if (to.size() == 0) return;
  with_element_type(to.dtype, [&]<class T>(T) {
    scan(reinterpret_cast<const T*>(from.data), reinterpret_cast<T*>(to.data),
         reinterpret_cast<Running<T>*>(sums.data), to.shape, reverse);
  });
}

void greatest_in_rows(const ConstMatrix& rows, const Matrix& values, const Matrix& columns) {
  if (values.empty()) return;
  with_element_type(rows.dtype, [&]<class T>(T) {
    parallel_ranges(rows.rows, ceil_div(elements_per_task, rows.cols),
                    [&](Range run) { select_rows<T>(rows, values, columns, run); });
  });
}

}  // namespace shardmesh::kernels
