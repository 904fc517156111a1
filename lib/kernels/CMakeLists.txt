target_sources(shardmesh PRIVATE
  activation.cpp
  blas_gemm.cpp
  copy.cpp
  gemm.cpp
  indexed_rows.cpp
  matrix_update.cpp
  onednn.cpp
  packed_gemm.cpp
  packing.cpp
  router.cpp
  select.cpp
  sparse_coding.cpp
  transpose.cpp
)

# Every x86 CPU with SSSE3 but no SSE4 is long gone, and each target costs a compilation.
target_compile_definitions(shardmesh PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
if(OneDNN_FOUND)
  target_link_libraries(shardmesh PRIVATE OneDNN::OneDNN)
  target_compile_definitions(shardmesh PRIVATE SHARDMESH_ONEDNN)
endif()
