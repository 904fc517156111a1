shardmesh_add_program(example-own-expert main.cpp)
