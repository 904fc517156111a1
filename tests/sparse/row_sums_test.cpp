#include "shardmesh/sparse/row_sums.hpp"

#include "sparse/ranks.hpp"

using namespace testing;
using sm::Index;

TEST_CASE("rows of an embedding gradient") {
  const sm::Group group = world();
  const Index table_rows = GENERATE(7, 5000), width = 3, count = group.rank() == 1 ? 0 : 40;
  const Floats values = whole_gradient(count * width, group.rank());
  std::vector<Index> rows;
  Floats table(table_rows * width), touched(table_rows);
  for (Index i = 0; i < count; ++i) {
    rows.push_back(sm::RandomKey(group.rank()).bits(i / 2) % table_rows);
    touched[rows[i]] = 1;
    for (Index col = 0; col < width; ++col)
      table[rows[i] * width + col] += values[i * width + col] / 2;
  }
  const sm::ConstMatrix matrix = sm::row_major(values.data(), count, width);
  const sm::RowSums sums = sm::sum_rows(group, table_rows, rows, matrix, 0.5);
  Floats found(table.size());
  for (Index i = 0; i < std::ssize(sums.rows); ++i) {
    std::copy_n(sums.values.at<float>(i, 0), width, &found[sums.rows[i] * width]);
  }
  REQUIRE(std::is_sorted(sums.rows.begin(), sums.rows.end()));
  REQUIRE(std::ssize(sums.rows) == count_nonzero(mpi_sum(touched)));
  REQUIRE(difference(found, mpi_sum(table)) == 0);

  if (group.rank() == 0) rows[5] = table_rows;
  REQUIRE_ERROR(sm::sum_rows(group, table_rows, rows, matrix), "rank 0 has row");
}
