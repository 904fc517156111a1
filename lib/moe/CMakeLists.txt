target_sources(shardmesh PRIVATE
  checks.cpp
  dispatch.cpp
  experts.cpp
  feed_forward.cpp
  gate.cpp
  layer.cpp
  parcels.cpp
  plan.cpp
  seating.cpp
)
