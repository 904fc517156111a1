target_sources(shardmesh PRIVATE
  cost_model.cpp
  executor.cpp
  gemm.cpp
  geometry.cpp
  input_feed.cpp
  options.cpp
  output_drain.cpp
  pattern.cpp
  planner.cpp
  schedule.cpp
)
