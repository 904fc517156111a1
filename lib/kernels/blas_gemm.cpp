#include <cblas.h>
#include <fmt/format.h>
#include <hwy/targets.h>
#include <omp.h>
#include <strings.h>

#include <limits>
#include <mutex>

#include "kernels/gemm_backends.hpp"
#include "kernels/matrix_update.hpp"
#include "kernels/onednn.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"

namespace shardmesh::kernels {
namespace {

// Large enough that BLAS's own packing is a few percent; small enough to poll every few ms.
constexpr Index tile_side = 1024, block_depth = 256;

/// Holds OpenBLAS to one thread while any of our products runs, then restores the host's count.
class OneBlasThread {
 public:
  OneBlasThread() {
    const std::lock_guard lock(mutex);
    if (holders++ == 0) {
      host_threads = openblas_get_num_threads();
      set(1);
    }
  }
  OneBlasThread(const OneBlasThread&) = delete;
  OneBlasThread& operator=(const OneBlasThread&) = delete;
  ~OneBlasThread() {
    const std::lock_guard lock(mutex);
    if (--holders == 0) set(host_threads);
  }

 private:
  static void set(int threads) {
    // An OpenBLAS that is built on OpenMP changes OpenMP's count too.
    const int openmp_threads = omp_get_max_threads();
    openblas_set_num_threads(threads);
    omp_set_num_threads(openmp_threads);
  }

  static inline std::mutex mutex;
  static inline int holders = 0, host_threads = 1;
};

/// The width, in f32 lanes, of the x86 vectors that this CPU has; 4 on any other.
int cpu_lanes() {
  const auto targets = hwy::SupportedTargets();
  return (targets & HWY_AVX3) != 0 ? 16 : (targets & HWY_AVX2) != 0 ? 8 : 4;
}

int openblas_lanes() {
  const auto is = [](const char* core) { return strcasecmp(openblas_get_corename(), core) == 0; };
  if (is("Haswell") || is("Zen") || is("Excavator")) return 8;
  for (const char* core : {"Unknown", "Katmai", "Prescott", "Core2", "Penryn", "Dunnington", "Atom",
                           "Nehalem", "Sandybridge", "Opteron", "Opteron_SSE3", "Barcelona", "Nano",
                           "Bobcat", "Bulldozer", "Piledriver", "Steamroller"}) {
    if (is(core)) return 4;
  }
  return cpu_lanes();
}

bool openblas_is_behind() {
  static const bool behind = openblas_lanes() < cpu_lanes();
  return behind;
}

bool uses_onednn(DType precision) {
  return onednn::available && precision == DType::f32 && openblas_is_behind();
}

/// The leading dimension, if BLAS can take `matrix` as row-major in `precision`; else 0.
Index leading_dimension(const ConstMatrix& matrix, DType precision) {
  const Index stride = matrix.rows == 1 ? matrix.cols : matrix.row_stride;
  const bool fits = stride >= matrix.cols && stride <= std::numeric_limits<int>::max() / tile_side;
  return matrix.dtype == precision && (matrix.col_stride == 1 || matrix.cols == 1) && fits ? stride
                                                                                           : 0;
}

/// A factor as BLAS takes it: in place if it can be, else converted.
struct BlasFactor {
  Buffer converted;
  const std::byte* data;
  bool transposed = false;
  Index stride;

  BlasFactor(const ConstMatrix& matrix, DType precision)
      : data(matrix.data), stride(leading_dimension(matrix, precision)) {
    if (stride > 0) return;
    transposed = matrix.row_stride < matrix.col_stride;
    const ConstMatrix stored = transposed ? matrix.transposed() : matrix;
    stride = leading_dimension(stored, precision);
    if (stride > 0) return;
    converted = Buffer(stored.rows * stored.cols * size_of(precision));
    update_matrix(stored, converted.matrix(precision, stored.rows, stored.cols));
    data = converted.data();
    stride = stored.cols;
  }
};

void multiply(const ConstMatrix& left, const ConstMatrix& right, const Matrix& c, double alpha,
              double beta) {
  const BlasFactor a(left, c.dtype), b(right, c.dtype);
  const auto call = [&]<class T>(auto gemm, T* sums) {
    gemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
         b.transposed ? CblasTrans : CblasNoTrans, c.rows, c.cols, left.cols, static_cast<T>(alpha),
         reinterpret_cast<const T*>(a.data), a.stride, reinterpret_cast<const T*>(b.data), b.stride,
         static_cast<T>(beta), sums, leading_dimension(c, c.dtype));
  };
  if (c.dtype == DType::f64) {
    call(cblas_dgemm, c.at<double>(0, 0));
  } else if (uses_onednn(c.dtype)) {
    call([](auto, auto form_a, auto form_b,
            auto... rest) { onednn::sgemm(form_a == CblasTrans, form_b == CblasTrans, rest...); },
         c.at<float>(0, 0));
  } else {
    call(cblas_sgemm, c.at<float>(0, 0));
  }
}

}  // namespace

void blas_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
               const GemmOptions& options) {
  const OneBlasThread one_thread;
  const Tiling depths(a.cols, block_depth, 8);
  Tiling row_tiles(c.rows, tile_side, 16), col_tiles(c.cols, tile_side, 16);
  for (const int threads = thread_count(); row_tiles.count() * col_tiles.count() < threads;) {
    Tiling& longer = row_tiles.tile > col_tiles.tile ? row_tiles : col_tiles;
    if (longer.tile <= 64) break;
    longer.tile = round_up(longer.tile / 2, 16);
  }

  parallel_for(row_tiles.count() * col_tiles.count(), [&](Index task) {
    const Range rows = row_tiles[task / col_tiles.count()],
                cols = col_tiles[task % col_tiles.count()];
    const Matrix target = c.block(rows, cols);
    const bool in_place = !options.epilogue && leading_dimension(target, precision) > 0;
    const Buffer buffer(in_place ? 0 : rows.size() * cols.size() * size_of(precision));
    const Matrix sums = in_place ? target : buffer.matrix(precision, rows.size(), cols.size());
    double beta = in_place ? options.beta : 0;
    for (Index block = 0; block < depths.count(); ++block, beta = 1) {
      multiply(a.block(rows, depths[block]), b.block(depths[block], cols), sums,
               in_place ? options.alpha : 1, beta);
      make_progress();
    }
    if (options.epilogue) options.epilogue(sums, rows.begin, cols.begin);
    if (!in_place) update_matrix(sums, target, {options.alpha, options.beta});
  });
}

Index blas_scratch_bytes(Index m, Index n, Index k, DType precision, int threads) {
  const Index rows = std::min(m, tile_side), cols = std::min(n, tile_side);
  return threads * (rows * cols + (rows + cols) * std::min(k, block_depth)) * size_of(precision);
}

GemmKernel blas_kernel(DType precision) {
  // Two fused multiply-add units at about 3 GHz.
  constexpr double flops_per_lane = 12.5e9;
  GemmKernel kernel;
  const bool onednn = uses_onednn(precision);
  kernel.name = onednn ? "oneDNN sgemm" : fmt::format("OpenBLAS {}", openblas_get_corename());
  kernel.nominal_flops =
      flops_per_lane * (onednn ? cpu_lanes() : openblas_lanes()) * 4 / size_of(precision);
  if (openblas_is_behind()) {
    kernel.warning = fmt::format(
        "OpenBLAS runs its {} kernels, which are older than this CPU, so {} slow; "
        "update OpenBLAS, or check OPENBLAS_CORETYPE",
        openblas_get_corename(),
        onednn::available ? "f32 goes through oneDNN and f64 is" : "products are");
  }
  return kernel;
}

}  // namespace shardmesh::kernels
