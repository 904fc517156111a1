target_sources(shardmesh-bench PRIVATE step.cpp)
