target_sources(shardmesh PRIVATE create.cpp distribution.cpp tensor.cpp)
