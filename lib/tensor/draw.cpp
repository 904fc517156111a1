#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ostream>

#include "shardmesh/tensor/explain.hpp"

namespace shardmesh {
namespace {

std::string label(Range range) { return fmt::format("{}:{}", range.begin, range.end); }

/// The ranks that hold a tile. '+' joins the terms of a pending sum, and ',' the copies of each.
std::string holders(const Distribution& distribution, int rank) {
  const MeshShape& mesh = distribution.mesh();
  std::vector<std::string> terms;
  for (int term = 0; term < mesh.extent(distribution.pending_axes()); ++term) {
    const int first = mesh.rank_at(rank, distribution.pending_axes(), term);
    std::vector<int> copies(mesh.extent(distribution.replica_axes()));
    for (int place = 0; int& copy : copies) {
      copy = mesh.rank_at(first, distribution.replica_axes(), place++);
    }
    terms.push_back(fmt::to_string(fmt::join(copies, ",")));
  }
  return fmt::to_string(fmt::join(terms, " + "));
}

}  // namespace

std::string draw(const Distribution& distribution) {
  const MeshShape& mesh = distribution.mesh();
  const int dims = distribution.shape().size();
  int across = dims - 1;
  while (dims > 2 && across > 1 && distribution.parts(across) == 1) --across;
  std::vector<int> row_axes, column_axes;
  for (int dim = 0; dim < dims; ++dim) {
    std::vector<int>& axes = dim == across ? column_axes : row_axes;
    axes.insert(axes.end(), distribution.axes(dim).begin(), distribution.axes(dim).end());
  }

  // Row 0 and column 0 hold the ranges.
  std::vector<std::vector<std::string>> cells(mesh.extent(row_axes) + 1);
  cells[0].emplace_back();
  for (int column = 0; column < mesh.extent(column_axes); ++column) {
    cells[0].push_back(dims == 0 ? "" : label(distribution.part(across, column)));
  }
  for (int row = 1; row < std::ssize(cells); ++row) {
    const int first = mesh.rank_at(0, row_axes, row - 1);
    std::vector<std::string> ranges;
    for (int dim = 0; dim < dims; ++dim) {
      if (dim != across) ranges.push_back(label(distribution.range(dim, first)));
    }
    cells[row].push_back(fmt::to_string(fmt::join(ranges, ", ")));
    for (int column = 0; column < mesh.extent(column_axes); ++column) {
      cells[row].push_back(holders(distribution, mesh.rank_at(first, column_axes, column)));
    }
  }

  std::size_t margin = 0, width = 0;
  for (const auto& row : cells) {
    margin = std::max(margin, row[0].size());
    for (std::size_t at = 1; at < row.size(); ++at) width = std::max(width, row[at].size());
  }
  std::string rule = std::string(margin + 1, ' ') + '+', picture;
  for (std::size_t at = 1; at < cells[0].size(); ++at) rule += std::string(width + 2, '-') + '+';
  for (const auto& row : cells) {
    const char wall = &row == cells.data() ? ' ' : '|';
    std::string line = fmt::format("{:>{}} {}", row[0], margin, wall);
    for (std::size_t at = 1; at < row.size(); ++at) {
      line += fmt::format(" {:^{}} {}", row[at], width, wall);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    picture += fmt::format("{}\n{}\n", line, rule);
  }
  return picture;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor) << '\n' << draw(tensor.distribution());
}

}  // namespace shardmesh
