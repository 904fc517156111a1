shardmesh_add_program(example-own-operation main.cpp)
