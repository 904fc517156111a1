shardmesh_add_test(io SOURCES npy_test.cpp RANKS 1 2 3 4 6)
