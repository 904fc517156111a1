shardmesh_add_test(text SOURCES reader_test.cpp tokenizer_test.cpp training_test.cpp vocabulary_test.cpp)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT TARGET shardmesh-lm OR NOT Python3_FOUND)
  return()
endif()
shardmesh_test_command(text.commands
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/commands_test.py
  ENVIRONMENT LM=$<TARGET_FILE:shardmesh-lm> MPIEXEC=${MPIEXEC_EXECUTABLE})

# ./run bench installs the package tokenizers here.
set(python ${PROJECT_SOURCE_DIR}/.cache/peers/bin/python)
if(NOT EXISTS ${python})
  set(python Python3::Interpreter)
endif()
shardmesh_test_command(text.hugging_face
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/hugging_face_test.py
  ENVIRONMENT LM=$<TARGET_FILE:shardmesh-lm> PYTHONPATH=${PROJECT_SOURCE_DIR})
