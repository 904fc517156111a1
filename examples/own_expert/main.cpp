// An expert of one's own between the library's gate, dispatch and combine:
//
//   mpirun -np 3 build/bin/example-own-expert
//
// Each expert is a linear map with a bias. Together they learn y = |x|, element by element, which
// no one such map can: the router has to give each orthant its own expert.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <shardmesh/shardmesh.hpp>
#include <vector>

namespace sm = shardmesh;
namespace moe = sm::moe;
using sm::Index;
using Floats = std::vector<float>;

namespace {

constexpr Index width = 2, experts = 8, batch = 512, steps = 600;
constexpr float rate = 1;

sm::Matrix rows(Floats& values) {
  return sm::row_major(values.data(), std::ssize(values) / width, width);
}

/// y = x * matrix + bias.
struct AffineExpert {
  Floats matrix = Floats(width * width), bias = Floats(width);

  void forward(const sm::ConstMatrix& x, const sm::Matrix& y) {
    sm::kernels::copy(sm::row_major(bias.data(), y.rows, width, /*row_stride=*/0), y);
    sm::kernels::gemm(x, rows(matrix), y, {.beta = 1});
  }

  /// Sets `dx`, and takes a step of gradient descent.
  void learn(const sm::ConstMatrix& x, const sm::ConstMatrix& dy, const sm::Matrix& dx) {
    sm::kernels::gemm(dy, rows(matrix).transposed(), dx);
    sm::kernels::gemm(x.transposed(), dy, rows(matrix), {.alpha = -rate, .beta = 1});
    for (Index row = 0; row < dy.rows; ++row) {
      for (Index col = 0; col < width; ++col) bias[col] -= rate * *dy.at<float>(row, col);
    }
  }
};

/// Some elements of a random array that is the same on any number of ranks.
Floats normal(sm::RandomKey key, sm::Range elements) {
  Floats values;
  for (Index i = elements.begin; i < elements.end; ++i) values.push_back(key.normal(i));
  return values;
}

void train(const sm::Group& world) {
  const sm::RandomKey data_key(1), routing_key(2);
  const sm::Range share = sm::balanced_part({0, batch}, world.size(), world.rank());
  std::vector<AffineExpert> held(moe::local_experts(world, experts).size());
  Floats router_values = normal(sm::RandomKey(3), {0, width * experts});
  const sm::Matrix router = sm::row_major(router_values.data(), width, experts);

  for (Index step = 0; step <= steps; ++step) {
    Floats x = normal(data_key.fork(step), {share.begin * width, share.end * width}), y(x.size());

    const moe::Gate gate(world, rows(x), router, moe::Mode::training(routing_key.fork(step)),
                         {.capacity_factor = 2, .later_choices = moe::LaterChoices::always});
    const moe::Dispatcher dispatcher(world, gate.routes());
    const auto rows_of = [&](std::size_t expert, Floats& values) {
      return rows(values).row_block(
          {dispatcher.offsets()[expert], dispatcher.offsets()[expert + 1]});
    };
    Floats in(dispatcher.rows() * width), out(in.size());
    dispatcher.dispatch(rows(x), rows(in));
    for (std::size_t e = 0; e < held.size(); ++e) held[e].forward(rows_of(e, in), rows_of(e, out));
    dispatcher.combine(rows(out), rows(y));

    double loss = 0;
    Floats dy(y.size());
    for (std::size_t i = 0; i < y.size(); ++i) {
      const float error = y[i] - std::abs(x[i]);
      loss += error * error / (2 * batch);
      dy[i] = error / batch;
    }

    Floats d_out(out.size()), d_in(in.size()), dx(x.size()), d_router(router_values.size());
    const std::vector<double> d_weights =
        dispatcher.combine_backward(rows(out), rows(dy), rows(d_out));
    for (std::size_t e = 0; e < held.size(); ++e) {
      held[e].learn(rows_of(e, in), rows_of(e, d_out), rows_of(e, d_in));
    }
    dispatcher.dispatch_backward(rows(d_in), rows(dx));  // An earlier layer would go on from dx.
    gate.backward(rows(x), router, d_weights, {.balance = 0.01 * experts * experts}, rows(dx),
                  sm::row_major(d_router.data(), width, experts));
    sm::all_reduce(world, std::span(d_router));
    sm::kernels::axpby(-rate, std::span(d_router), 1, std::span(router_values));

    if (step % 100 != 0) continue;
    sm::all_reduce(world, std::span(&loss, 1));
    const moe::Load& load = gate.load();
    if (world.rank() != 0) continue;
    fmt::print("step {:3}  loss {:.4f}  busiest expert {:3} routes  dropped {:.1f}%\n", step, loss,
               *std::max_element(load.routes.begin(), load.routes.end()), 100 * load.dropped);
  }
}

}  // namespace

int main() {
  return sm::run_program("example-own-expert", [](const sm::Group& world) { train(world); });
}
