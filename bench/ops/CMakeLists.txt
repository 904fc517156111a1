target_sources(shardmesh-bench PRIVATE ops.cpp reshard.cpp)
