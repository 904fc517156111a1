target_sources(shardmesh-bench PRIVATE moe.cpp workload.cpp)
