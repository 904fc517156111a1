shardmesh_add_test(kernels SOURCES activation_test.cpp copy_test.cpp gemm_test.cpp)
target_link_libraries(test-kernels PRIVATE hwy::hwy OpenBLAS::OpenBLAS)

# The paths that other CPUs take: no bf16 arithmetic; no AVX-512; an OpenBLAS that is behind.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  shardmesh_test_command(kernels.widened COMMAND test-kernels [gemm]
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX512_CORE)
  shardmesh_test_command(kernels.avx2 COMMAND test-kernels [gemm] ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
  shardmesh_test_command(kernels.old-openblas COMMAND test-kernels [old-openblas]
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2 OPENBLAS_CORETYPE=Prescott)
endif()

shardmesh_add_test(layer-kernels SOURCES attention_test.cpp elementwise_test.cpp rows_test.cpp)
target_link_libraries(test-layer-kernels PRIVATE hwy::hwy)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  shardmesh_test_command(layer-kernels.widened COMMAND test-layer-kernels [attention]
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX512_CORE)
  shardmesh_test_command(layer-kernels.avx2 COMMAND test-layer-kernels [attention]
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()
