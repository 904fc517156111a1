# What lets mpirun start more ranks than cores, as root and in containers, on Open MPI 4 and 5.
file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/mpi.env SHARDMESH_MPI_ENVIRONMENT REGEX "^[A-Z]")
# Tests run side by side on one machine: ranks are not pinned, yield while they wait, and need no TCP.
list(APPEND SHARDMESH_MPI_ENVIRONMENT
  OMPI_MCA_mpi_yield_when_idle=1
  OMPI_MCA_hwloc_base_binding_policy=none
  PRTE_MCA_hwloc_default_binding_policy=none
  OMPI_MCA_btl=^tcp,openib,ofi,uct
  OMP_WAIT_POLICY=passive)
# Most tests are short, so they skip what slows a start or a failure: probing for fabrics, OpenBLAS's
# idle threads, and Open MPI 4's two seconds of grace before it kills.
list(APPEND SHARDMESH_MPI_ENVIRONMENT
  OMPI_MCA_pml=ob1
  OPENBLAS_NUM_THREADS=1
  OMPI_MCA_odls_base_sigkill_timeout=0)

# shardmesh_test_command(NAME COMMAND command... [ENVIRONMENT NAME=VALUE...])
# Any command as a test, with a time-out and mpirun's settings. Exit status 77 means skipped.
function(shardmesh_test_command name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set(timeout 240)
  if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(timeout 1200)
  endif()
  set_tests_properties(${name} PROPERTIES
    TIMEOUT ${timeout} SKIP_RETURN_CODE 77
    ENVIRONMENT "${SHARDMESH_MPI_ENVIRONMENT};${arg_ENVIRONMENT}")
endfunction()

# shardmesh_test_ranks(NAME RANKS count... COMMAND command...)
# Runs a command under mpirun on each rank count: over shared memory, over MPI messages, and from
# 3 ranks over both at once, as nodes of two ranks.
function(shardmesh_test_ranks name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "RANKS;COMMAND")
  foreach(ranks IN LISTS arg_RANKS)
    set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${arg_COMMAND})
    shardmesh_test_command(${name}.np${ranks}.shm COMMAND ${launch})
    if(ranks GREATER 1)
      shardmesh_test_command(${name}.np${ranks}.mpi COMMAND ${launch} ENVIRONMENT SHARDMESH_TRANSPORT=mpi)
    endif()
    if(ranks GREATER 2)
      shardmesh_test_command(${name}.np${ranks}.mixed COMMAND ${launch} ENVIRONMENT SHARDMESH_NODE_SIZE=2)
    endif()
  endforeach()
endfunction()

# shardmesh_add_test(NAME SOURCES source... [RANKS count...])
# Builds the Catch2 program test-NAME. It runs as MPI ranks if RANKS is given, else without MPI.
function(shardmesh_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;RANKS")
  add_executable(test-${name} ${arg_SOURCES})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(arg_RANKS)
    target_link_libraries(test-${name} PRIVATE test_main_mpi)
    shardmesh_test_ranks(${name} RANKS ${arg_RANKS} COMMAND $<TARGET_FILE:test-${name}>)
  else()
    target_link_libraries(test-${name} PRIVATE test_main_serial)
    shardmesh_test_command(${name} COMMAND test-${name})
  endif()
endfunction()
