target_sources(shardmesh PRIVATE
  json_text.cpp
  npy.cpp
  npy_header.cpp
  safetensors.cpp
  safetensors_header.cpp
  stored_tensors.cpp
  tile_file.cpp
  whole_file.cpp
)

if(SHARDMESH_WITH_CHECKPOINTS)
  find_package(XXHash REQUIRED)
  target_include_directories(shardmesh SYSTEM PRIVATE ${XXHash_INCLUDE_DIR})
  target_sources(shardmesh PRIVATE checkpoint.cpp manifest.cpp shard.cpp)
endif()
