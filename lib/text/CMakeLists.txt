find_package(Utf8proc REQUIRED)
target_link_libraries(shardmesh PRIVATE Utf8proc::Utf8proc)
target_sources(shardmesh PRIVATE
  chunks.cpp encoder.cpp merge_queue.cpp normalizer.cpp piece_trie.cpp reader.cpp tokenizer.cpp
  tokenizer_json.cpp training.cpp unicode.cpp vocabulary.cpp word_counts.cpp)
