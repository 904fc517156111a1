target_sources(shardmesh PRIVATE
  activation.cpp
  adamw.cpp
  attention.cpp
  attention_backward.cpp
  attention_head.cpp
  attention_rows.cpp
  blas_gemm.cpp
  copy.cpp
  cross_entropy.cpp
  dropout.cpp
  elementwise.cpp
  embedding.cpp
  gemm.cpp
  indexed_rows.cpp
  matrix_update.cpp
  norm.cpp
  onednn.cpp
  packed_gemm.cpp
  packing.cpp
  reduce.cpp
  router.cpp
  scan.cpp
  select.cpp
  softmax.cpp
  sparse_coding.cpp
  staging.cpp
  thin_gemm.cpp
  tile_product.cpp
  transpose.cpp
)

# Every x86 CPU with SSSE3 but no SSE4 is long gone, and each target costs a compilation.
set(disabled_targets HWY_SSSE3)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The kernels keep vectors in structs and closures, which those of no fixed size cannot be.
  set(disabled_targets "(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
endif()
target_compile_definitions(shardmesh PRIVATE "HWY_DISABLED_TARGETS=${disabled_targets}")
if(OneDNN_FOUND)
  target_link_libraries(shardmesh PRIVATE OneDNN::OneDNN)
  target_compile_definitions(shardmesh PRIVATE SHARDMESH_ONEDNN)
endif()
