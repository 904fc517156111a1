#include "shardmesh/kernels/embedding.hpp"

#include <algorithm>

#include "kernels/staging.hpp"

namespace shardmesh::kernels {
namespace {

constexpr std::string_view name = "embedding";

/// The rows of the whole table that `held` stands for.
Range held_rows(const Lookup& lookup, const ConstMatrix& held) {
  return intersect({lookup.first_row, lookup.first_row + held.rows}, {0, lookup.table_rows});
}

template <class Byte>
BasicMatrix<Byte> row_of(const BasicMatrix<Byte>& matrix, Index row) {
  return matrix.row_block({row, row + 1});
}

}  // namespace

std::optional<Index> embed(const Lookup& lookup, const ConstMatrix& held, const Matrix& output) {
  require_shape(name, "the output", {output.rows, output.cols}, {lookup.indices.size(), held.cols});
  const Buffer storage = read_indices(name, lookup.indices);
  const std::span<const Index> indices = storage.as<Index>();
  const Range present = held_rows(lookup, held);
  parallel_rows(output, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (present.contains(indices[row])) {
        update_matrix(row_of(held, indices[row] - lookup.first_row), row_of(output, row));
      } else {
        fill(row_of(output, row), 0);
      }
    }
  });
  const auto outside = std::find_if(indices.begin(), indices.end(), [&](Index index) {
    return !Range{0, lookup.table_rows}.contains(index);
  });
  return outside == indices.end() ? std::nullopt : std::optional(*outside);
}

void embed_backward(const Lookup& lookup, const ConstMatrix& output_gradient,
                    const Matrix& held_gradient) {
  require_shape(name, "the output's gradient", {output_gradient.rows, output_gradient.cols},
                {lookup.indices.size(), held_gradient.cols});
  const Buffer indices = read_indices(name, lookup.indices);
  if (held_gradient.empty()) return;

  struct Use {
    Index table_row;
    Index output_row;
  };
  const Buffer storage(output_gradient.rows * sizeof(Use));
  Use* const uses = storage.as<Use>().data();
  Index count = 0;
  const Range present = held_rows(lookup, held_gradient);
  for (Index row = 0; row < output_gradient.rows; ++row) {
    const Index index = indices.as<Index>()[row];
    if (present.contains(index)) uses[count++] = {index - lookup.first_row, row};
  }
  std::sort(uses, uses + count, [](Use a, Use b) {
    return a.table_row != b.table_row ? a.table_row < b.table_row : a.output_row < b.output_row;
  });

  // A task takes the rows of the table whose first use is in its run.
  const DType lane = lane_for(held_gradient.dtype);
  parallel_ranges(count, ceil_div(task_elements, held_gradient.cols), [&](Range run) {
    for (Index first = run.begin; first < run.end; ++first) {
      const Index table_row = uses[first].table_row;
      if (first > 0 && uses[first - 1].table_row == table_row) continue;
      Index end = first + 1;
      while (end < count && uses[end].table_row == table_row) ++end;
      const Matrix target = row_of(held_gradient, table_row);
      const bool rounds = target.dtype != lane && end > first + 1;
      const Buffer wide(rounds ? target.cols * size_of(lane) : 0);
      const Matrix sum = rounds ? wide.matrix(lane, 1, target.cols) : target;
      if (rounds) update_matrix(target, sum);
      for (Index use = first; use < end; ++use) {
        update_matrix(row_of(output_gradient, uses[use].output_row), sum, {.beta = 1});
      }
      if (rounds) update_matrix(sum, target);
    }
  });
}

}  // namespace shardmesh::kernels
