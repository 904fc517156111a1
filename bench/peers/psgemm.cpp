// ScaLAPACK's psgemm at its best grid and block size. Usage: psgemm M N K [nn|nt|tn|tt] [GRID_ROWS]
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

extern "C" {
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridinit(int* context, const char* order, int rows, int cols);
void Cblacs_gridinfo(int context, int* rows, int* cols, int* row, int* col);
int numroc_(const int* size, const int* block, const int* process, const int* first,
            const int* processes);
void psgemm_(const char* form_a, const char* form_b, const int* m, const int* n, const int* k,
             const float* alpha, const float* a, const int* a_row, const int* a_col,
             const int* a_descriptor, const float* b, const int* b_row, const int* b_col,
             const int* b_descriptor, const float* beta, float* c, const int* c_row,
             const int* c_col, const int* c_descriptor);
}

namespace {

struct Grid {
  int context = 0, rows, cols, row = 0, col = 0;

  Grid(int height, int width) : rows(height), cols(width) {
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "R", rows, cols);
    Cblacs_gridinfo(context, &rows, &cols, &row, &col);
  }
};

struct BlockCyclic {
  std::vector<int> descriptor;
  std::vector<float> values;

  BlockCyclic(const Grid& grid, int block, int rows, int cols, bool transposed) {
    if (transposed) std::swap(rows, cols);
    const int first = 0;
    const int height = std::max(1, numroc_(&rows, &block, &grid.row, &first, &grid.rows));
    const int width = std::max(1, numroc_(&cols, &block, &grid.col, &first, &grid.cols));
    descriptor = {1, grid.context, rows, cols, block, block, first, first, height};
    values.assign(static_cast<std::size_t>(height) * width, 0.5F);
  }
};

struct Product {
  int m, n, k;
  std::string forms;

  /// The median of `calls` calls after a warm-up, or the warm-up's time if `calls` is 0.
  double seconds(const Grid& grid, int block, int calls) const {
    const BlockCyclic a(grid, block, m, k, forms[0] == 't'), b(grid, block, k, n, forms[1] == 't');
    BlockCyclic c(grid, block, m, n, false);
    const float alpha = 1, beta = 0;
    const int one = 1;
    std::vector<double> times;
    for (int call = 0; call <= calls; ++call) {
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      psgemm_(&forms[0], &forms[1], &m, &n, &k, &alpha, a.values.data(), &one, &one,
              a.descriptor.data(), b.values.data(), &one, &one, b.descriptor.data(), &beta,
              c.values.data(), &one, &one, c.descriptor.data());
      MPI_Barrier(MPI_COMM_WORLD);
      times.push_back(MPI_Wtime() - start);
    }
    if (calls > 0) times.erase(times.begin());
    std::sort(times.begin(), times.end());
    double middle = times[times.size() / 2];
    MPI_Bcast(&middle, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (c.values[0] != 0.25F * k && grid.row + grid.col == 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return middle;
  }
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const Product product{std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3]),
                        argc > 4 ? argv[4] : "nn"};
  const int only_rows = argc > 5 ? std::stoi(argv[5]) : 0;

  // Large products are screened with one call of each setting, and the best is timed in full.
  const double flops = 2.0 * product.m * product.n * product.k;
  const int screening_calls = static_cast<int>(std::min(2e10 / flops, 51.0));
  double least = INFINITY;
  int best_rows = 1, best_block = 0;
  for (int rows = 1; rows <= ranks; ++rows) {
    if (ranks % rows != 0 || (only_rows != 0 && rows != only_rows)) continue;
    const Grid grid(rows, ranks / rows);
    for (const int block : {64, 256, 512}) {
      const double seconds = product.seconds(grid, block, screening_calls);
      if (seconds >= least) continue;
      least = seconds;
      best_rows = rows;
      best_block = block;
    }
  }
  const double seconds =
      product.seconds(Grid(best_rows, ranks / best_rows), best_block, std::max(5, screening_calls));
  if (rank == 0)
    std::printf("{\"seconds\": %g, \"grid_rows\": %d, \"block\": %d}\n", seconds, best_rows,
                best_block);
  MPI_Finalize();
}
