target_sources(shardmesh PRIVATE
  axis_set.cpp
  create.cpp
  distribution.cpp
  draw.cpp
  explain.cpp
  faults.cpp
  move.cpp
  reshard.cpp
  routes.cpp
  tensor.cpp
)
