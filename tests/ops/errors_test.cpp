#include "shardmesh/io/npy.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/experts.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"

using sm::Tensor;

TEST_CASE("malformed einsum strings are named") {
  const Tensor a = sm::zeros(testing::meshes_2d().back(), {4, 3}, {"x", "y"});
  for (const char* subscripts : {"", "ij,kj", "ij->ij", "ij,kj,lj->i", "ij,kj->il", "ii,kj->k",
                                 "ij,kj->ii", "i1,k1->ik", "i_,k_->ik", "...j,kj->k", "ij,kj->i->k",
                                 "ij,kj->i,k", "ijk,kj->i", "iä,kä->ik", "abcdefghi,j->j"}) {
    CAPTURE(subscripts);
    REQUIRE_ERROR(
        sm::einsum(subscripts, a, a),
        std::string("einsum of f32 [4, 3] as (x, y) and f32 [4, 3] as (x, y): \"") + subscripts);
  }
  REQUIRE(sm::einsum(" iJ, kJ -> ik ", a, a).shape() == sm::Shape{4, 4});
}

TEST_CASE("operands that do not fit are named on every rank") {
  const sm::Mesh mesh = testing::meshes_2d().back(), other(testing::world(), {{"z", mesh.size()}});
  const Tensor a = sm::zeros(mesh, {4, 3}, {"x", "y"}), b = sm::zeros(mesh, {5}, {});
  const Tensor ids = sm::zeros(mesh, {4}, {}, sm::DType::i32),
               cube = sm::zeros(mesh, {2, 2, 2}, {});
  REQUIRE_ERROR(a + b, "add of f32 [4, 3] as (x, y) and f32 [5] as (-): the sizes 3 and 5 differ");
  REQUIRE_ERROR(a * sm::zeros(other, {4, 3}, {}), "different meshes");
  REQUIRE_ERROR(sm::einsum("ij,jk->ik", a, a), "the sizes 3 and 4 differ");
  REQUIRE_ERROR(sm::einsum("ij,j->ij", a, sm::zeros(mesh, {1}, {})), "the sizes 3 and 1 differ");
  REQUIRE_ERROR(sm::einsum("ij,kj->ik", a, a, {.layout = sm::Layout{"x", "x"}}), "repeated");
  REQUIRE_ERROR(sm::linear(a, a, b, {.transposed = true}), "the bias needs the shape [4]");
  REQUIRE_ERROR(sm::linear(sm::sum(a), a), "linear of");
  REQUIRE_ERROR(sm::sum(a, {2}), "has no dimension 2");
  REQUIRE_ERROR(sm::mean(a, {1, -1}), "named twice");
  REQUIRE_ERROR(sm::max(sm::zeros(mesh, {0}, {})), "no element");
  REQUIRE_ERROR(sm::top_k(a, 4), "has not 4 elements");
  REQUIRE_ERROR(sm::reshape(a, {5, -1}), "do not make [5, -1]");
  REQUIRE_ERROR(sm::reshape(a, {-1, -1}), "reshape of");
  REQUIRE_ERROR(sm::permute(a, {0, 0}), "each dimension once");
  REQUIRE_ERROR(sm::slice(a, 1, {2, 4}), "no range 2:4");
  REQUIRE_ERROR(sm::concatenate({a, sm::transpose(a)}, 0), "differ");
  REQUIRE_ERROR(sm::concatenate({}, 0), "needs an operand");
  REQUIRE_ERROR(sm::exp(ids), "not a floating-point type");
  REQUIRE_ERROR(sm::parameter(ids), "floating-point");
  REQUIRE_ERROR(sm::layer_norm(a, b), "the sizes 3 and 5 differ");
  REQUIRE_ERROR(sm::dropout(a, 1.5, sm::RandomKey(0)), "between 0 and 1");
  REQUIRE_ERROR(sm::embedding(a, b), "integer indices");
  REQUIRE_ERROR(sm::cross_entropy(sm::transpose(a), ids), "the sizes 3 and 4 differ");
  REQUIRE_ERROR(sm::attention(a, a, a), "needs 4 dimension(s)");
  REQUIRE_ERROR(sm::conv1d(cube, cube, {.dilation = 2}), "reach further");
  REQUIRE_ERROR(sm::conv1d(cube, cube, {.stride = 0}), "1 or more");
  REQUIRE_ERROR(sm::mixture_of_experts(a, {a, cube, cube}, sm::moe::Mode::evaluation()),
                "the shapes must be");
}

TEST_CASE("one rank's index out of range is raised on all at the next collective") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const Tensor table = sm::parameter(sm::randn(mesh, {7, 3}, {}));
  for (const double stray : {7.0, -2.0, 1e15}) {
    const Tensor ids = sm::generate(
        mesh, {7}, {"x"}, [&](sm::Index at) { return at == 6 ? stray : 0; }, sm::DType::i64);
    REQUIRE_ERROR(sm::replicate(sm::embedding(table, ids)), "is outside the range 0:7");
    REQUIRE_ERROR(sm::sum(sm::embedding(table, ids)).backward(), "embedding of f32 [7, 3]");
    REQUIRE_ERROR(sm::item(sm::cross_entropy(table, ids)), "is outside the range 0:3");
    REQUIRE_ERROR(sm::save_npy(sm::embedding(table, ids), "no such folder/rows.npy"),
                  "the range 0:7");
    REQUIRE_FALSE(sm::gradient(table));
    REQUIRE(sm::item(sm::sum(ids * 0)) == 0);
  }
}
