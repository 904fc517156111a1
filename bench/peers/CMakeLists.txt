# A project of its own, so that building shardmesh never needs its peers. ./run bench builds it.
cmake_minimum_required(VERSION 3.22)
project(shardmesh-peers CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_BUILD_TYPE Release)

find_package(MPI REQUIRED COMPONENTS CXX)
find_library(SCALAPACK_LIBRARY NAMES scalapack-openmpi scalapack REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE MPI::MPI_CXX ${SCALAPACK_LIBRARY})
endforeach()
