find_package(Catch2 REQUIRED)
include(Testing)

add_library(test_support STATIC support/runner.cpp support/compare.cpp support/reference_gemm.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(test_support PUBLIC shardmesh::shardmesh Catch2::Catch2 fmt::fmt)
# Tests spend their time in the library, so their own code is built for a short compile.
target_compile_options(test_support PUBLIC $<$<CONFIG:Release>:-O1>)

add_library(test_main_serial OBJECT support/serial_main.cpp)
add_library(test_main_mpi OBJECT support/mpi_main.cpp)
target_link_libraries(test_main_serial PUBLIC test_support)
target_link_libraries(test_main_mpi PUBLIC test_support)

shardmesh_add_parts()
