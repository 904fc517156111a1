# The rank counts give every mesh from 1x1 to 2x3, and 1x5, 3x3 and 4x4.
shardmesh_add_test(gemm SOURCES gemm_test.cpp RANKS 1 2 3 4 5 6 9 16)
shardmesh_add_test(gemm-planner SOURCES planner_test.cpp)
if(SHARDMESH_BUILD_PROGRAMS)
  shardmesh_test_command(gemm.commands
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command_test ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:shardmesh-bench>)
endif()
