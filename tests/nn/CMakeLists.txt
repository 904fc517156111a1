shardmesh_add_test(nn SOURCES checkpoint_test.cpp training_test.cpp RANKS 1 2 3 4 6)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(TARGET shardmesh-lm AND Python3_FOUND)
  shardmesh_test_command(nn.commands
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/commands_test.py
    ENVIRONMENT LM=$<TARGET_FILE:shardmesh-lm> MPIEXEC=${MPIEXEC_EXECUTABLE})
endif()
