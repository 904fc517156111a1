shardmesh_add_test(sparse SOURCES bucketed_test.cpp reducer_test.cpp RANKS 1 2 3 4 6)
