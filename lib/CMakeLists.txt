add_library(shardmesh)
add_library(shardmesh::shardmesh ALIAS shardmesh)
set_target_properties(shardmesh PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  POSITION_INDEPENDENT_CODE ON
  VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_features(shardmesh PUBLIC cxx_std_20)
target_compile_options(shardmesh PRIVATE -fno-semantic-interposition)
target_include_directories(shardmesh
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardmesh
  PUBLIC MPI::MPI_CXX Eigen3::Eigen
  PRIVATE OpenMP::OpenMP_CXX OpenBLAS::OpenBLAS hwy::hwy fmt::fmt nlohmann_json::nlohmann_json)
shardmesh_warn(shardmesh)

shardmesh_add_parts()
