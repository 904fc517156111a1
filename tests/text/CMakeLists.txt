shardmesh_add_test(text SOURCES reader_test.cpp tokenizer_test.cpp training_test.cpp vocabulary_test.cpp)
