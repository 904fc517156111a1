#pragma once

#include "corpus.hpp"
#include "shardmesh/nn/decoder.hpp"

namespace lm {

/// The mean cross-entropy of every token but the first, of which there must be one, in sequences of
/// `length` that do not overlap, `batch` at a time. Collective.
double mean_loss(const sm::nn::Decoder& model, const sm::nn::Parallelism& parallelism,
                 const Tokens& tokens, sm::Index batch, sm::Index length);

}  // namespace lm
