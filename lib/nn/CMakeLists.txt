target_sources(shardmesh PRIVATE
  adafactor.cpp block.cpp decoder.cpp feature_product.cpp gpt2.cpp layers.cpp mesh_choice.cpp optimizer.cpp parallelism.cpp
  parameters.cpp residuals.cpp trainer.cpp)
