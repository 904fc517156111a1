shardmesh_add_test(sparse SOURCES bucketed_test.cpp reducer_test.cpp RANKS 1 2 3 4 6)

shardmesh_add_test(sparse-serial SOURCES coding_test.cpp compressor_test.cpp)
target_link_libraries(test-sparse-serial PRIVATE hwy::hwy)

# The benchmark checks its own sums.
if(SHARDMESH_BUILD_PROGRAMS)
  foreach(method IN ITEMS bf16 unbiased topk)
    shardmesh_test_command(sparse.bench.${method} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3
      $<TARGET_FILE:shardmesh-bench> allreduce --count 100001 --method ${method} --distribution heavy)
  endforeach()
endif()

shardmesh_add_test(sparse-scaling SOURCES scaling_test.cpp RANKS 16)
