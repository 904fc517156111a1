target_sources(shardmesh PRIVATE
  agree.cpp
  all_reduce.cpp
  collectives.cpp
  context.cpp
  engine.cpp
  exchange.cpp
  group.cpp
  host.cpp
  mesh.cpp
  mesh_shape.cpp
  message_link.cpp
  mpi_call.cpp
  program.cpp
  ring_link.cpp
  self_link.cpp
  shared_segment.cpp
)
