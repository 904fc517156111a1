#include "shardmesh/kernels/scan.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/copy.hpp"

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

/// Rounding one value at a time would cost more than the sums, so bf16 is converted in blocks.
void scan_widened(const ConstView& from, const View& to, const View& sums, bool reverse) {
  const Index length = to.shape[1], inner = to.shape[2];
  const Index steps = std::min(length, ceil_div(elements_per_task, inner));
  const Index blocks = ceil_div(length, steps);
  parallel_ranges(to.shape[0], ceil_div(elements_per_task, length * inner), [&](Range rows) {
    const Buffer buffer(rows.size() * steps * inner * size_of(DType::f32));
    float* const values = buffer.as<float>().data();
    for (Index block = 0; block < blocks; ++block) {
      const Index begin = (reverse ? blocks - 1 - block : block) * steps;
      const Box box{{rows.begin, begin, 0}, {rows.size(), std::min(steps, length - begin), inner}};
      const View wide(buffer.data(), DType::f32, box.shape, row_major_strides(box.shape));
      copy(from.block(box), wide);
      scan(values, values, reinterpret_cast<double*>(sums.data) + rows.begin * inner, box.shape,
           reverse);
      copy(wide, to.block(box));
    }
  });
}

/// An integer that is ordered as the value is, with NaN greatest and both zeros equal.
template <class T>
auto order_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    using Key = std::conditional_t<sizeof(T) == 8, std::int64_t,
                                   std::conditional_t<sizeof(T) == 4, std::int32_t, std::int16_t>>;
    constexpr Key greatest = std::numeric_limits<Key>::max();
    constexpr auto infinity =
        std::bit_cast<Key>(static_cast<T>(std::numeric_limits<float>::infinity()));
    const auto bits = std::bit_cast<Key>(value);
    const auto magnitude = static_cast<Key>(bits & greatest);
    return magnitude > infinity ? greatest : static_cast<Key>(bits < 0 ? -magnitude : magnitude);
  }
}

template <class T>
void select_rows(const ConstMatrix& rows, const Matrix& values, const Matrix& columns, Range run) {
  using Key = decltype(order_key(T{}));
  using Entry = std::pair<Key, Index>;
  const auto ahead = [](const Entry& a, const Entry& b) {
    return a.first != b.first ? a.first > b.first : a.second < b.second;
  };
  const Index wanted = values.cols, width = rows.cols;
  const Index lanes = std::min(width, round_up(2 * wanted, 16));
  std::vector<Key> keys(width), maxima(lanes);
  std::vector<Entry> contenders;
  for (Index row = run.begin; row < run.end; ++row) {
    const T* const line = rows.at<T>(row, 0);
    std::transform(line, line + width, keys.begin(), [](T value) { return order_key(value); });
    // The k-th greatest of the lanes' maxima is a bar that k values pass, and seldom many more.
    std::copy_n(keys.begin(), lanes, maxima.begin());
    for (Index begin = lanes; begin < width; begin += lanes) {
      const auto first = keys.begin() + begin;
      std::transform(first, first + std::min(lanes, width - begin), maxima.begin(), maxima.begin(),
                     [](Key a, Key b) { return std::max(a, b); });
    }
    std::nth_element(maxima.begin(), maxima.begin() + wanted - 1, maxima.end(), std::greater());
    const Key bar = maxima[wanted - 1];
    contenders.clear();
    const auto passes = [bar](Key key) { return key >= bar; };
    for (auto at = keys.begin(); (at = std::find_if(at, keys.end(), passes)) != keys.end(); ++at) {
      contenders.emplace_back(*at, at - keys.begin());
    }
    const auto end = contenders.begin() + wanted;
    if (std::ssize(contenders) > 2 * wanted) {
      std::nth_element(contenders.begin(), end, contenders.end(), ahead);
      contenders.resize(wanted);
    }
    std::sort(contenders.begin(), contenders.end(), ahead);
    for (Index place = 0; place < wanted; ++place) {
      *values.at<T>(row, place) = line[contenders[place].second];
      *columns.at<Index>(row, place) = contenders[place].second;
    }
  }
}

}  // namespace

void running_sums(const ConstView& from, const View& to, const View& sums, bool reverse) {
  if (to.size() == 0) return;
  if (to.dtype == DType::bf16) return scan_widened(from, to, sums, reverse);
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
