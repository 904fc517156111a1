shardmesh_add_test(tensor SOURCES tensor_test.cpp reshard_test.cpp RANKS 1 2 3 4 6)
