shardmesh_add_test(comm SOURCES collectives_test.cpp exchange_test.cpp mesh_test.cpp RANKS 1 2 3 4 6)

# Whole programs, for what happens around MPI_Finalize and when a rank fails alone.
add_executable(lifetime lifetime.cpp)
set_target_properties(lifetime PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(lifetime PRIVATE shardmesh::shardmesh)
set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:lifetime>)
shardmesh_test_ranks(comm.outlive RANKS 2 COMMAND $<TARGET_FILE:lifetime> outlive)
set_tests_properties(comm.outlive.np2.shm comm.outlive.np2.mpi PROPERTIES FAIL_REGULAR_EXPRESSION ".")
shardmesh_test_command(comm.lone-failure COMMAND ${launch} fail-alone)
set_tests_properties(comm.lone-failure PROPERTIES PASS_REGULAR_EXPRESSION "lifetime: rank 1: alone")
shardmesh_test_command(comm.bad-setting COMMAND ${launch} fail-alone ENVIRONMENT SHARDMESH_TRANSPORT=tcp)
set_tests_properties(comm.bad-setting PROPERTIES
  PASS_REGULAR_EXPRESSION "lifetime: SHARDMESH_TRANSPORT is 'tcp': expected auto or mpi")
