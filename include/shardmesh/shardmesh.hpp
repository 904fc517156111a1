#pragma once

// The whole C++ interface, but for the optional part text.

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/comm/mesh.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/gemm/gemm.hpp"
#include "shardmesh/io/npy.hpp"
#include "shardmesh/kernels/activation.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "shardmesh/moe/dispatch.hpp"
#include "shardmesh/moe/layer.hpp"
#include "shardmesh/sparse/bucketed_reducer.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"
#include "shardmesh/sparse/row_sums.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/eigen.hpp"
