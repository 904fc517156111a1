target_sources(shardmesh-bench PRIVATE gemm_command.cpp gemm_job.cpp product_check.cpp sweep_command.cpp)
