target_sources(shardmesh PRIVATE
  blocks.cpp
  bucketed_reducer.cpp
  compressor.cpp
  gradient_reducer.cpp
  message.cpp
  method.cpp
  row_sums.cpp
  sparse_sum.cpp
  top_k.cpp
  unbiased.cpp
)
