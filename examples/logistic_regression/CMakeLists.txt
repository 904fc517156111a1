shardmesh_add_program(example-logistic-regression main.cpp)
target_link_libraries(example-logistic-regression PRIVATE program_support CLI11::CLI11)
