#include "kernels/indexed_rows.hpp"

#include <cstring>

#include "kernels/matrix_update.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/indexed_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

// Calls `action` with the two element types, if there is vector code for them.
template <class Action>
HWY_INLINE bool with_vector_types(const ConstMatrix& a, const ConstMatrix& b,
                                  const Action& action) {
  using enum DType;
  if (a.col_stride != 1 || b.col_stride != 1) return false;
  if (a.dtype == f64 || b.dtype == f64) {
#if HWY_HAVE_FLOAT64
    if (a.dtype == b.dtype) action(double{}, double{});
#endif
    return HWY_HAVE_FLOAT64 && a.dtype == b.dtype;
  }
  if (a.dtype == f32) {
    b.dtype == f32 ? action(float{}, float{}) : action(float{}, BFloat16{});
  } else {
    b.dtype == f32 ? action(BFloat16{}, float{}) : action(BFloat16{}, BFloat16{});
  }
  return true;
}

template <class Element>
using LaneOf = std::conditional_t<std::is_same_v<Element, double>, double, float>;

template <class From, class To>
void sum_list(const ConstMatrix& from, const RowLists& lists, Range terms, To* y) {
  using Lane = LaneOf<From>;
  const Index cols = from.cols, stride = from.row_stride;
  if (terms.empty()) {
    std::memset(y, 0, cols * sizeof(To));
    return;
  }
  const From* base = from.at<From>(0, 0);
  const From *first = base + lists.rows[terms.begin] * stride,
             *last = base + lists.rows[terms.end - 1] * stride;
  const auto first_weight = static_cast<Lane>(lists.weight(terms.begin));
  const auto last_weight = static_cast<Lane>(lists.weight(terms.end - 1));
  if (terms.size() > 1) {
    for_each_vector<Lane>(cols, [=](auto d, Index i) HWY_ATTR {
      auto sum = hn::Mul(hn::Set(d, first_weight), load(d, first + i));
      for (Index term = terms.begin + 1; term < terms.end - 1; ++term) {
        sum = hn::MulAdd(hn::Set(d, static_cast<Lane>(lists.weight(term))),
                         load(d, base + lists.rows[term] * stride + i), sum);
      }
      store(hn::MulAdd(hn::Set(d, last_weight), load(d, last + i), sum), d, y + i);
    });
  } else if (std::is_same_v<From, To> && first_weight == 1) {
    std::memcpy(static_cast<void*>(y), first, cols * sizeof(To));
  } else {
    for_each_vector<Lane>(cols, [=](auto d, Index i) HWY_ATTR {
      store(hn::Mul(hn::Set(d, first_weight), load(d, first + i)), d, y + i);
    });
  }
}

bool sum_dense_rows(const ConstMatrix& from, const RowLists& lists, Index first, const Matrix& to) {
  return with_vector_types(from, to, [&]<class From, class To>(From, To) HWY_ATTR {
    for (Index row = 0; row < to.rows; ++row) {
      sum_list<From>(from, lists, lists.terms(first + row), to.at<To>(row, 0));
    }
  });
}

template <class A, class B>
double dot(const A* a, const B* b, Index count) {
  using Lane = LaneOf<A>;
  const hn::ScalableTag<Lane> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  auto sums = hn::Zero(d);
  Index i = 0;
  for (; i + lanes <= count; i += lanes) sums = hn::MulAdd(load(d, a + i), load(d, b + i), sums);
  Lane sum = hn::GetLane(hn::SumOfLanes(d, sums));
  for (; i < count; ++i) sum += static_cast<Lane>(a[i]) * static_cast<Lane>(b[i]);
  return sum;
}

bool dot_dense_rows(const ConstMatrix& picked, const Index* picks, const ConstMatrix& each,
                    double* dots) {
  return with_vector_types(picked, each, [&]<class A, class B>(A, B) HWY_ATTR {
    for (Index row = 0; row < each.rows; ++row) {
      dots[row] = dot(picked.at<A>(picks[row], 0), each.at<B>(row, 0), each.cols);
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(sum_dense_rows);
HWY_EXPORT(dot_dense_rows);

Index rows_per_task(Index cols) { return ceil_div(Index{1} << 15, std::max<Index>(cols, 1)); }

ConstMatrix row_of(const ConstMatrix& matrix, Index row) {
  return matrix.row_block({row, row + 1});
}

void sum_any_rows(const ConstMatrix& from, const RowLists& lists, Index first, const Matrix& to) {
  const Buffer buffer(to.cols * size_of(DType::f64));
  const Matrix sum = buffer.matrix(DType::f64, 1, to.cols);
  for (Index row = 0; row < to.rows; ++row) {
    std::memset(buffer.data(), 0, buffer.size());
    const Range terms = lists.terms(first + row);
    for (Index term = terms.begin; term < terms.end; ++term) {
      update_matrix(row_of(from, lists.rows[term]), sum, {lists.weight(term), 1});
    }
    update_matrix(sum, to.row_block({row, row + 1}));
  }
}

void dot_any_rows(const ConstMatrix& picked, const Index* picks, const ConstMatrix& each,
                  double* dots) {
  const Buffer buffer(2 * each.cols * size_of(DType::f64));
  const Matrix pair = buffer.matrix(DType::f64, 2, each.cols);
  for (Index row = 0; row < each.rows; ++row) {
    update_matrix(row_of(picked, picks[row]), pair.row_block({0, 1}));
    update_matrix(row_of(each, row), pair.row_block({1, 2}));
    dots[row] = 0;
    for (Index col = 0; col < each.cols; ++col) {
      dots[row] += *pair.at<double>(0, col) * *pair.at<double>(1, col);
    }
  }
}

}  // namespace

void sum_rows(const ConstMatrix& from, const RowLists& lists, Index first, const Matrix& to) {
  if (to.empty()) return;
  parallel_ranges(to.rows, rows_per_task(to.cols), [&](Range run) {
    if (!HWY_DYNAMIC_DISPATCH(sum_dense_rows)(from, lists, first + run.begin, to.row_block(run))) {
      sum_any_rows(from, lists, first + run.begin, to.row_block(run));
    }
  });
}

void dot_rows(const ConstMatrix& picked, const Index* picks, const ConstMatrix& each,
              double* dots) {
  parallel_ranges(each.rows, rows_per_task(each.cols), [&](Range run) {
    const ConstMatrix rows = each.row_block(run);
    if (!HWY_DYNAMIC_DISPATCH(dot_dense_rows)(picked, picks + run.begin, rows, dots + run.begin)) {
      dot_any_rows(picked, picks + run.begin, rows, dots + run.begin);
    }
  });
}

}  // namespace shardmesh::kernels
#endif
