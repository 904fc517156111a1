shardmesh_add_test(moe RANKS 1 2 3 4 6
  SOURCES gate_test.cpp layer_test.cpp pieces_test.cpp problem.cpp reference.cpp)
