// The MPI library's own f32 sum, in place, timed as shardmesh-bench times ours.
// usage: mpi_allreduce COUNT
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int count = argc > 1 ? std::stoi(argv[1]) : 1;
  const std::vector<float> input(count, 1);
  std::vector<float> values(count);
  const auto time_one = [&] {
    std::copy(input.begin(), input.end(), values.begin());
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime() - start;
  };

  time_one();
  int calls = static_cast<int>(std::clamp(0.3 / time_one(), 5.0, 1001.0)) | 1;
  MPI_Bcast(&calls, 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<double> times(calls);
  std::generate(times.begin(), times.end(), time_one);
  std::sort(times.begin(), times.end());
  if (rank == 0) std::printf("{\"seconds\": %g}\n", times[calls / 2]);
  MPI_Finalize();
  return std::count(values.begin(), values.end(), ranks) == count ? 0 : 1;
}
