#include "shardmesh/kernels/copy.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/fail.hpp"
#include "kernels/matrix_update.hpp"
#include "shardmesh/core/threads.hpp"

namespace shardmesh::kernels {
namespace {

constexpr Index elements_per_task = Index{1} << 17;

Update update_for(Combine how) {
  switch (how) {
    case Combine::sum: return {.beta = 1};
    case Combine::max: return {.kind = Update::Kind::max};
    case Combine::min: return {.kind = Update::Kind::min};
    case Combine::replace: break;
  }
  return {};
}

/// Two views of one shape, with as few dimensions as keep their elements in order.
class ViewPair {
 public:
  ViewPair(const ConstView& from, const View& to) : from_(from), to_(to) {
    for (int dim = to.shape.size() - 1; dim >= 0; --dim) {
      if (to.shape[dim] == 1) continue;
      const Axis next{to.shape[dim], from.strides[dim], to.strides[dim]};
      Axis* inner = count_ > 0 ? &axes_[count_ - 1] : nullptr;
      if (inner != nullptr && next.from == inner->from * inner->size &&
          next.to == inner->to * inner->size) {
        inner->size *= next.size;
      } else {
        axes_[count_++] = next;
      }
    }
  }

  /// Walks in the order that suits memory, where the order does not matter: along the target's
  /// shortest stride, then along the source's.
  void order_for_speed() {
    const auto end = axes_.begin() + count_;
    std::stable_sort(axes_.begin(), end, [](Axis a, Axis b) { return a.to < b.to; });
    const auto dense = std::find_if(axes_.begin(), end, [](Axis a) { return a.from == 1; });
    if (dense != end && dense > axes_.begin()) std::rotate(axes_.begin() + 1, dense, dense + 1);
  }

  /// A number of elements for one task; enough rows, if it transposes, to use whole cache lines.
  Index grain() const {
    const Index row = axes_[0].size;
    const bool turns = axes_[0].from > 1 && axes_[1].from == 1;
    if (turns) return round_up(elements_per_task, 128 * row);
    return row > elements_per_task ? elements_per_task : round_up(elements_per_task, row);
  }

  /// Updates a run of elements. The offsets, in elements, are added to each address.
  void update(Range elements, const Update& how, Index from_offset = 0, Index to_offset = 0) const {
    const Axis cols = axes_[0], rows = axes_[1];
    for (Index at = elements.begin; at < elements.end;) {
      Index from = from_offset, to = to_offset;
      for (Index dim = 0, rest = at; dim < count_ && rest > 0; rest /= axes_[dim++].size) {
        from += rest % axes_[dim].size * axes_[dim].from;
        to += rest % axes_[dim].size * axes_[dim].to;
      }
      const Index left = elements.end - at, width = std::min(cols.size - at % cols.size, left);
      const Index height =
          width < cols.size ? 1 : std::min(left / width, rows.size - at / width % rows.size);
      update_matrix(
          {from_.data + from * size_of(from_.dtype), from_.dtype, height, width, rows.from,
           cols.from},
          {to_.data + to * size_of(to_.dtype), to_.dtype, height, width, rows.to, cols.to}, how);
      at += height * width;
    }
  }

 private:
  struct Axis {
    Index size = 1;
    Index from = 1;
    Index to = 1;
  };

  const ConstView& from_;
  const View& to_;
  std::array<Axis, max_dims> axes_;  // Innermost first.
  int count_ = 0;
};

void update_views(const ConstView& from, const View& to, const Update& update) {
  if (from.shape != to.shape) {
    fail("copy: shapes {} and {} differ", to_string(from.shape), to_string(to.shape));
  }
  const Index size = to.size();
  if (size == 0) return;
  ViewPair pair(from, to);
  if (size <= 256) return pair.update({0, size}, update);
  pair.order_for_speed();
  parallel_ranges(size, pair.grain(), [&](Range run) { pair.update(run, update); });
}

}  // namespace

void copy(const ConstView& from, const View& to) { update_views(from, to, {}); }

void combine(const ConstView& from, const View& to, Combine how) {
  update_views(from, to, update_for(how));
}

void axpby(double alpha, const ConstView& from, double beta, const View& to) {
  update_views(from, to, {alpha, beta});
}

void scale(const View& values, double factor) {
  if (factor == 0) return fill(values, 0);
  if (factor != 1) update_views(values, values, {factor, 0});
}

void fill(const View& values, double value) {
  with_element_type(values.dtype, [&]<class T>(T) {
    const auto element = static_cast<T>(value);
    if (values.contiguous()) {
      parallel_ranges(values.size(), elements_per_task, [&](Range run) {
        std::byte* const first = values.data + run.begin * sizeof(T);
        if (value == 0 && !std::signbit(value)) {
          std::memset(first, 0, run.size() * sizeof(T));
        } else {
          std::fill_n(reinterpret_cast<T*>(first), run.size(), element);
        }
      });
      return;
    }
    // Repeats a short dense run, so that the rows are still written with vector copies.
    constexpr Index run = 1024;
    T constants[run];
    int inner = 0;
    for (int dim = 0; dim < values.shape.size(); ++dim) {
      if (values.strides[dim] == 1) inner = dim;
    }
    std::fill_n(constants, std::min(run, values.shape[inner]), element);
    Box box;
    for (const Index size : values.shape) box.push_back({0, size});
    Dims repeat = box.origin;
    repeat[inner] = 1;
    for (; box.origin[inner] < values.shape[inner]; box.origin[inner] += run) {
      box.shape[inner] = std::min(run, values.shape[inner] - box.origin[inner]);
      copy({reinterpret_cast<const std::byte*>(constants), values.dtype, box.shape, repeat},
           values.block(box));
    }
  });
}

void pack(const ConstView& from, Range elements, DType dtype, std::byte* packed) {
  const View dense(packed, dtype, from.shape, row_major_strides(from.shape));
  ViewPair(from, dense).update(elements, {}, 0, -elements.begin);
}

void unpack(const std::byte* packed, DType dtype, const View& to, Range elements, Combine how) {
  const ConstView dense(packed, dtype, to.shape, row_major_strides(to.shape));
  ViewPair(dense, to).update(elements, update_for(how), -elements.begin, 0);
}

}  // namespace shardmesh::kernels
