target_sources(shardmesh PRIVATE buffer.cpp dtype.cpp file.cpp shape.cpp threads.cpp)
