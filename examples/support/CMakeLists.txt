add_library(program_support STATIC line_plot.cpp)
target_include_directories(program_support PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(program_support PUBLIC shardmesh::shardmesh PRIVATE fmt::fmt)
shardmesh_warn(program_support)
