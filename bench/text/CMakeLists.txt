target_sources(shardmesh-bench PRIVATE tokenize.cpp)
