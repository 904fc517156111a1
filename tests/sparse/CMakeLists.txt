shardmesh_add_test(sparse SOURCES bucketed_test.cpp reducer_test.cpp row_sums_test.cpp
  RANKS 1 2 3 4 6)

shardmesh_add_test(sparse-serial SOURCES coding_test.cpp compressor_test.cpp)
target_link_libraries(test-sparse-serial PRIVATE hwy::hwy)

if(SHARDMESH_BUILD_PROGRAMS)
  # The benchmark checks its own sums.
  foreach(method IN ITEMS bf16 unbiased topk)
    shardmesh_test_command(sparse.bench.${method} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3
      $<TARGET_FILE:shardmesh-bench> allreduce --count 100001 --method ${method} --distribution heavy)
  endforeach()
  shardmesh_test_command(sparse.example COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4
    $<TARGET_FILE:example-logistic-regression> --steps 200)
  set_tests_properties(sparse.example PROPERTIES
    PASS_REGULAR_EXPRESSION "unbiased +loss 0\\.[0-5].*uniform +loss 0\\.[6-9].*wrote")
endif()

shardmesh_add_test(sparse-scaling SOURCES scaling_test.cpp RANKS 16)
