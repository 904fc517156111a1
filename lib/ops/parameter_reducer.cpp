#include "shardmesh/ops/parameter_reducer.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"
#include "ops/leaf_sums.hpp"
#include "tensor/move.hpp"

namespace shardmesh {

using autograd::Slot;

struct ParameterReducer::State {
  /// The parameters that are summed along one set of axes, the last used first.
  struct Set {
    AxisSet axes;
    /// All axes along which they have copies. If a bucket's contents differed between two copies of
    /// a parameter, a lossy method would give those copies different gradients.
    AxisSet copies;
    std::vector<std::shared_ptr<Slot>> parameters;
    std::optional<BucketedReducer> buckets;
    std::vector<bool> added;
  };
  struct Place {
    std::size_t set, index;
  };

  void add(Place place) {
    Set& set = sets[place.set];
    Slot& slot = *set.parameters[place.index];
    slot.start_sum(set.axes).wait();
    Tensor& sum = slot.terms[0];
    if (!sum.sole_owner() || !sum.tile().contiguous()) sum = copy_of(sum);
    sum = sum.view(slot.mesh, slot.distribution, sum.tile());
    set.buckets->add(static_cast<Index>(place.index), sum.mutable_tile());
    set.added[place.index] = true;
    in_flight.push_back(sum);
  }

  /// Ends the step. The gradients that this pass did not reach may hold terms of earlier passes.
  void finish() {
    for (std::size_t at = 0; at < sets.size(); ++at) {
      Set& set = sets[at];
      for (std::size_t index = 0; index < set.parameters.size(); ++index) {
        if (!set.added[index] && !set.parameters[index]->terms.empty()) add({at, index});
      }
      set.buckets->wait();
      set.added.assign(set.added.size(), false);
      if (TracedStep::wanted()) {
        TracedStep::add({"all-reduce", names_in(set.axes, set.parameters[0]->mesh.shape()),
                         set.buckets->stats().bytes_sent,
                         fmt::format("{} gradient(s) in {} bucket(s)", set.parameters.size(),
                                     set.buckets->bucket_count())});
      }
    }
    in_flight.clear();
  }

  std::vector<Tensor> in_flight;  // Outlives the buckets that write to it, even if a pass fails.
  std::vector<Set> sets;
  std::unordered_map<const Slot*, Place> places;
};

ParameterReducer::ParameterReducer(const std::vector<Tensor>& parameters,
                                   const std::vector<std::string>& axes,
                                   const GradientMethod& method, const BucketOptions& options)
    : state_(std::make_unique<State>()) {
  constexpr std::string_view name = "ParameterReducer";
  if (parameters.empty()) return;
  const Mesh& mesh = parameters[0].mesh();
  const AxisSet data_axes = axis_set(mesh.shape().axis_indices(axes)) & long_axes(mesh.shape());
  std::vector<State::Set>& sets = state_->sets;
  for (const Tensor& tensor : parameters) {
    std::shared_ptr<Slot> slot = autograd::parameter_slot(name, tensor);
    if (slot->mesh != mesh) refuse(name, {parameters[0], tensor}, "they are on different meshes");
    const AxisSet copies = long_axes(mesh.shape()) & replica_set(slot->distribution);
    const AxisSet summed = data_axes & copies;
    // A tied weight may be listed for each of its uses.
    if (summed == 0 || !state_->places.try_emplace(slot.get()).second) continue;
    auto set = std::find_if(sets.begin(), sets.end(), [&](auto& s) { return s.copies == copies; });
    if (set == sets.end()) set = sets.insert(set, State::Set{summed, copies});
    set->parameters.push_back(std::move(slot));
  }
  for (std::size_t at = 0; at < sets.size(); ++at) {
    State::Set& set = sets[at];
    std::reverse(set.parameters.begin(), set.parameters.end());
    BucketOptions settings = options;
    settings.average = false;
    settings.reducer.seed += at;
    std::vector<Index> lengths;
    for (const auto& slot : set.parameters) {
      state_->places[slot.get()] = {at, lengths.size()};
      lengths.push_back(element_count(slot->distribution.box(mesh.rank()).shape));
      if (slot->dtype == DType::f64) settings.dtype = DType::f64;
    }
    set.buckets.emplace(mesh.group(names_in(set.axes, mesh.shape())), method, lengths, settings);
    set.added.resize(lengths.size());
  }
}

ParameterReducer::ParameterReducer(ParameterReducer&&) noexcept = default;
ParameterReducer& ParameterReducer::operator=(ParameterReducer&&) noexcept = default;
ParameterReducer::~ParameterReducer() = default;

ReductionStats ParameterReducer::stats() const {
  ReductionStats totals;
  for (const State::Set& set : state_->sets) totals += set.buckets->stats();
  return totals;
}

std::vector<ReducerState> ParameterReducer::state() const {
  std::vector<ReducerState> states;
  states.reserve(state_->sets.size());
  for (const State::Set& set : state_->sets) states.push_back(set.buckets->state());
  return states;
}

void ParameterReducer::restore(const std::vector<ReducerState>& saved) {
  if (saved.size() != state_->sets.size()) {
    fail("ParameterReducer: {} saved state(s) for {} set(s) of axes", saved.size(),
         state_->sets.size());
  }
  for (std::size_t at = 0; at < saved.size(); ++at) state_->sets[at].buckets->restore(saved[at]);
}

namespace autograd {

LeafSums::LeafSums(ParameterReducer* reducer)
    : reducer_(reducer == nullptr ? nullptr : reducer->state_.get()) {
  if (reducer_ != nullptr && !reducer_->in_flight.empty()) {
    fail("backward: the reducer was left in the middle of a pass that failed; make a new one");
  }
}

void LeafSums::start(Slot& parameter) {
  if (parameter.terms.empty()) return;
  const TracedStep step("parameter gradient");
  for (const Tensor& term : parameter.terms) step.input(term);
  if (reducer_ != nullptr && reducer_->places.contains(&parameter)) {
    reducer_->add(reducer_->places[&parameter]);
  } else {
    // A finished request still holds its source.
    std::erase_if(running_,
                  [](Request& request) { return request.await_ready() && request.poll(); });
    // No gradient may be a view of a larger one, or share memory with another.
    const Index before = parameter.terms[0].tile().size();
    running_.push_back(parameter.start_sum());
    Tensor& sum = parameter.terms[0];
    if (running_.back().await_ready()) {
      running_.back().wait();
      running_.pop_back();
      if (!sum.sole_owner() || sum.tile().size() < before) sum = copy_of(sum);
    }
  }
  step.output(parameter.terms[0]);
}

void LeafSums::finish() {
  for (Request& request : running_) request.wait();
  if (reducer_ == nullptr) return;
  const TracedStep step("gradient reducer");
  reducer_->finish();
}

}  // namespace autograd
}  // namespace shardmesh
