#include "kernels/onednn.hpp"

#include "core/fail.hpp"

#ifdef SHARDMESH_ONEDNN
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "shardmesh/core/buffer.hpp"

namespace shardmesh::kernels::onednn {
namespace {

// oneDNN divides its work by OpenMP's thread count, both when it compiles and when it runs.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::matmul::primitive_desc describe(Index m, Index n, Index k, DType precision, bool accumulate) {
  using Tag = dnnl::memory::format_tag;
  using Type = dnnl::memory::data_type;
  const bool bf16 = precision == DType::bf16;
  const Type type = bf16 ? Type::bf16 : Type::f32;
  const dnnl::memory::desc left({m, k}, type, Tag::ab), product({m, n}, Type::f32, Tag::ab);
  const dnnl::memory::desc right({k, n}, type, bf16 ? Tag::BA16a64b2a : Tag::BA16a64b);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  constexpr bool allow_empty = true;
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), left, right, product, attributes, allow_empty};
#else
  return {dnnl::matmul::desc(left, right, product), attributes, engine(), allow_empty};
#endif
}

std::string find_packed_kernel(DType precision) {
  const OneThread one_thread;
  const auto description = describe(48, 256, 256, precision, true);
  // Anything but the batch-reduce kernels would be the slow reference code.
  const std::string name = description ? description.impl_info_str() : "";
  if (!name.starts_with("brg")) return {};
  return fmt::format("oneDNN {}.{} {}", dnnl_version()->major, dnnl_version()->minor, name);
}

class Product {
 public:
  explicit Product(const dnnl::matmul::primitive_desc& description)
      : primitive_(description),
        left_(description.src_desc(), engine(), nullptr),
        right_(description.weights_desc(), engine(), nullptr),
        product_(description.dst_desc(), engine(), nullptr),
        scratch_(description.scratchpad_desc(), engine(), nullptr),
        scratch_bytes_(static_cast<Index>(description.scratchpad_desc().get_size())) {}

  void run(const std::byte* left, const std::byte* right, std::byte* product,
           const dnnl::stream& stream) const {
    const Buffer scratch(scratch_bytes_);
    left_.set_data_handle(const_cast<std::byte*>(left));
    right_.set_data_handle(const_cast<std::byte*>(right));
    product_.set_data_handle(product);
    scratch_.set_data_handle(scratch.data());
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, left_.get()},
                                         {DNNL_ARG_WEIGHTS, right_.get()},
                                         {DNNL_ARG_DST, product_.get()},
                                         {DNNL_ARG_SCRATCHPAD, scratch_.get()}};
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(), 4, arguments),
                            "oneDNN could not multiply");
  }

 private:
  dnnl::matmul primitive_;
  dnnl::memory left_, right_, product_, scratch_;
  Index scratch_bytes_;
};

}  // namespace

const std::string& packed_kernel(DType precision) {
  static const std::string f32 = find_packed_kernel(DType::f32);
  static const std::string bf16 = find_packed_kernel(DType::bf16);
  return precision == DType::bf16 ? bf16 : f32;
}

void multiply_packed(const ConstMatrix& left, const std::byte* right, const Matrix& product,
                     bool accumulate) {
  constexpr std::size_t most_shapes = 2048;
  thread_local std::unordered_map<Index, Product> compiled;
  thread_local const dnnl::stream stream(engine());
  const OneThread one_thread;
  const Index key = product.rows << 48 | product.cols << 32 | left.cols << 16 |
                    static_cast<Index>(left.dtype) << 1 | Index{accumulate};
  auto found = compiled.find(key);
  if (found == compiled.end()) {
    if (compiled.size() == most_shapes) compiled.clear();
    found =
        compiled
            .emplace(key, describe(product.rows, product.cols, left.cols, left.dtype, accumulate))
            .first;
  }
  found->second.run(left.data, right, product.data, stream);
}

void sgemm(bool transpose_a, bool transpose_b, Index m, Index n, Index k, float alpha,
           const float* a, Index lda, const float* b, Index ldb, float beta, float* c, Index ldc) {
  const OneThread one_thread;
  dnnl::error::wrap_c_api(dnnl_sgemm(transpose_a ? 'T' : 'N', transpose_b ? 'T' : 'N', m, n, k,
                                     alpha, a, lda, b, ldb, beta, c, ldc),
                          "oneDNN could not multiply");
}

}  // namespace shardmesh::kernels::onednn

#else

namespace shardmesh::kernels::onednn {

const std::string& packed_kernel(DType) {
  static const std::string none;
  return none;
}

void multiply_packed(const ConstMatrix&, const std::byte*, const Matrix&, bool) {
  fail("shardmesh was built without oneDNN");
}

void sgemm(bool, bool, Index, Index, Index, float, const float*, Index, const float*, Index, float,
           float*, Index) {
  fail("shardmesh was built without oneDNN");
}

}  // namespace shardmesh::kernels::onednn

#endif
