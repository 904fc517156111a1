shardmesh_add_test(ops RANKS 1 2 3 4 6 SOURCES
  autograd_test.cpp communication_test.cpp errors_test.cpp layouts_test.cpp scans_test.cpp
  table.cpp table_layers.cpp)

if(SHARDMESH_BUILD_PROGRAMS)
  set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
  shardmesh_test_command(ops.bench-reshard COMMAND ${launch} 3 $<TARGET_FILE:shardmesh-bench> reshard
    --rows 500 --cols 301 --from sum --to cols)
  shardmesh_test_command(ops.bench COMMAND ${launch} 3 $<TARGET_FILE:shardmesh-bench> ops
    --batch 2 --seq 70 --width 128 --dtype bf16 --op attention "linear, split weight")
  shardmesh_test_command(ops.example COMMAND ${launch} 4 $<TARGET_FILE:example-own-operation>)
  set_tests_properties(ops.example PROPERTIES PASS_REGULAR_EXPRESSION "step 30  loss 0\\.10")
endif()
