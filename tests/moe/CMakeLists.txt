shardmesh_add_test(moe RANKS 1 2 3 4 6
  SOURCES gate_test.cpp layer_test.cpp pieces_test.cpp problem.cpp reference.cpp)

if(SHARDMESH_BUILD_PROGRAMS)
  set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3)
  shardmesh_test_command(moe.bench COMMAND ${launch} $<TARGET_FILE:shardmesh-bench> moe
    --tokens 700 --model 96 --hidden 300 --experts 5 --dtype bf16 --router skewed
    --plot ${CMAKE_CURRENT_BINARY_DIR}/experts.svg)
  shardmesh_test_command(moe.example COMMAND ${launch} $<TARGET_FILE:example-own-expert>)
  set_tests_properties(moe.example PROPERTIES PASS_REGULAR_EXPRESSION "step 600  loss 0\\.00")
endif()
