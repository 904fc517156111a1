# A project of its own: cmake -S examples/consumer -B consumer -DCMAKE_PREFIX_PATH=INSTALL_PREFIX
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

find_package(shardmesh REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE shardmesh::shardmesh)
