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
target_compile_definitions(shardmesh PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
if(OneDNN_FOUND)
  target_link_libraries(shardmesh PRIVATE OneDNN::OneDNN)
  target_compile_definitions(shardmesh PRIVATE SHARDMESH_ONEDNN)
endif()
