if(NOT SHARDMESH_WITH_TEXT)
  return()
endif()

# Each subcommand is a file in commands/ that defines a support::Command.
shardmesh_add_program(shardmesh-lm INSTALL main.cpp inputs.cpp progress.cpp token_file.cpp
  word_counting.cpp
  commands/tokenize.cpp
  commands/vocab.cpp)
target_include_directories(shardmesh-lm PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardmesh-lm PRIVATE program_support CLI11::CLI11)

if(nn IN_LIST SHARDMESH_PARTS)
  target_sources(shardmesh-lm PRIVATE
    corpus.cpp evaluation.cpp run_folder.cpp run_log.cpp saved_model.cpp settings.cpp
    training_loop.cpp
    commands/eval.cpp
    commands/export.cpp
    commands/generate.cpp
    commands/train.cpp)
  target_link_libraries(shardmesh-lm PRIVATE nlohmann_json::nlohmann_json)
endif()
