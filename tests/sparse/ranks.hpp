#pragma once

#include "sparse/gradients.hpp"
#include "support/worlds.hpp"

// References that use MPI alone.
namespace testing {

inline Floats mpi_sum(const Floats& own) {
  std::vector<double> sums(own.begin(), own.end());
  MPI_Allreduce(MPI_IN_PLACE, sums.data(), static_cast<int>(sums.size()), MPI_DOUBLE, MPI_SUM,
                MPI_COMM_WORLD);
  return {sums.begin(), sums.end()};
}

inline Floats first_ranks(Floats values) {
  MPI_Bcast(values.data(), static_cast<int>(values.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
  return values;
}

inline bool same_on_all_ranks(const Floats& values) {
  return same_bits(values, first_ranks(values));
}

}  // namespace testing
