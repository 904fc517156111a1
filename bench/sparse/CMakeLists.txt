target_sources(shardmesh-bench PRIVATE allreduce.cpp)
