// Which outputs a call is certain to overwrite in full, so that new memory for them need not be cleared first.
#pragma once

#include "core/Expr.h"

#include <map>

namespace tilec {

class Program;

class Coverage {
public:
  explicit Coverage(const Program &program);

  /// Whether every element of the argument is written and none is read, given the values of the named sizes. It errs
  /// towards false: scatters, branches and bounds that come from data prove nothing.
  bool fills(const std::string &argument, std::span<const int64_t> sizes) const;

  /// The box that one store writes over all the iterations of its loops, in the argument or in a reshape of it.
  struct Box {
    using Expr = tile::core::Expr;
    std::vector<Expr> shape, begins, ends;
    /// The box is written only if the first of each pair is at most the second.
    std::vector<std::pair<Expr, Expr>> conditions;
  };

private:
  struct Output {
    tile::core::Expr elements = 1;
    std::vector<Box> boxes;
  };
  std::map<std::string, Output> outputs;
};

} // namespace tilec
