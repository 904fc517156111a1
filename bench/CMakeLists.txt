shardmesh_add_program(shardmesh-bench INSTALL main.cpp report.cpp timing.cpp)
target_include_directories(shardmesh-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardmesh-bench PRIVATE program_support CLI11::CLI11 nlohmann_json::nlohmann_json)

shardmesh_add_parts()
