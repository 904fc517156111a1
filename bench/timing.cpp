#include "timing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/threads.hpp"

namespace bench {

namespace sm = shardmesh;

Timing time_calls(const sm::Group& group, sm::FunctionRef<void()> call,
                  sm::FunctionRef<void()> prepare, double budget_seconds) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  enum Figure : std::uint8_t { sent, received, network, messages, waited, figures };
  double totals[figures] = {};
  const auto time_one = [&] {
    if (prepare) prepare();
    sm::barrier(group);
    const sm::Counters before = sm::comm_counters();
    const Clock::time_point start = Clock::now();
    call();
    const sm::Counters used = sm::comm_counters() - before;
    sm::barrier(group);
    const double seconds = since(start);
    totals[sent] += used.bytes_sent;
    totals[received] += used.bytes_received;
    totals[network] += used.network_bytes_sent;
    totals[messages] += used.messages_sent;
    totals[waited] += used.wait_seconds;
    return seconds;
  };

  time_one();
  const Clock::time_point second_start = Clock::now();
  time_one();
  int calls = static_cast<int>(std::clamp(budget_seconds / since(second_start), 5.0, 1001.0)) | 1;
  sm::broadcast(group, std::span(&calls, 1), 0);

  std::fill_n(totals, figures, 0);
  std::vector<double> times(calls);
  std::generate(times.begin(), times.end(), time_one);
  double seconds = median(times);
  sm::broadcast(group, std::span(&seconds, 1), 0);
  sm::all_reduce(group, std::span(totals), sm::Combine::max);
  const auto each = [&](Figure figure) { return static_cast<sm::Index>(totals[figure] / calls); };
  return {seconds,
          calls,
          {each(sent), each(received), each(network), each(messages), totals[waited] / calls}};
}

void report_timing(Report& report, const sm::Group& group, const Timing& timing) {
  std::set<int> nodes;
  for (int rank = 0; rank < group.size(); ++rank) nodes.insert(group.node_of(rank));
  const sm::Counters& traffic = timing.traffic;
  report.line("ranks", fmt::format("{} on {} node(s), {} thread(s) each", group.size(),
                                   nodes.size(), sm::thread_count()));
  if (group.oversubscribed()) {
    report.line("warning", "ranks are oversubscribed: there are more of them than cores");
  }
  report.line("time",
              fmt::format("{:.4g} ms, the median of {} calls", timing.seconds * 1e3, timing.calls));
  report.line("traffic",
              fmt::format("{} sent in {} messages and {:.3g} ms waiting, at most, a rank",
                          sm::bytes_to_string(traffic.bytes_sent), traffic.messages_sent,
                          traffic.wait_seconds * 1e3));
  report["seconds"] = timing.seconds;
  report["ranks"] = group.size();
  report["nodes"] = nodes.size();
  report["threads"] = sm::thread_count();
  report["oversubscribed"] = group.oversubscribed();
  report["bytes_sent"] = traffic.bytes_sent;
  report["network_bytes_sent"] = traffic.network_bytes_sent;
  report["messages_sent"] = traffic.messages_sent;
  report["wait_seconds"] = traffic.wait_seconds;
}

}  // namespace bench
