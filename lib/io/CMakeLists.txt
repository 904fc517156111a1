target_sources(shardmesh PRIVATE npy.cpp npy_header.cpp tile_file.cpp)
