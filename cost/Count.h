// Counting the work of a lowered kernel, for one call.
//
// All that decides how much a kernel does is its arithmetic on indices. A **count plan** keeps just that, with what
// each operation on tiles costs, and is run for a sample of the cores. A long loop is sampled too, and its samples are
// weighted, so a count is exact where every iteration does the same, and close where they differ.
#pragma once

#include "core/Expr.h"
#include "cost/Price.h"

#include <functional>
#include <set>

namespace tile::cost {

/// The number of an index among all that the plan computes.
using Register = int;

/// What is assumed of a list of indices whose data is not known; see Spreads.h.
struct Spread {
  enum Kind : uint8_t {
    Largest, ///< Each is as large as can be.
    Lengths, ///< Each is `extent`.
    Starts,  ///< They rise in equal steps from 0, and stay below `extent`.
    Bounds,  ///< They rise in equal steps from 0 to `extent`.
    Sizes,   ///< They are equal, and add up to `extent`.
  } kind = Largest;
  core::Expr extent;
};

struct Step {
  enum class Kind : uint8_t {
    Host,       ///< result = host
    Arithmetic, ///< result = op(operands)
    Less,       ///< result = operands[0] < operands[1]
    Equal,
    Guard,
    Select,
    Read, ///< result = an element of `tensor` at the operands
    Loop, ///< operands are the bounds, the step, and the first values of `carried`; result is the position
    Branch,
    Compute,  ///< does `work`, and counts `operations`
    Matmul,   ///< of the program itself; the operands are K, and then the sizes of its result
    Transfer, ///< moves a tile of `tensor`, whose `sides` the operands cut
  } kind;
  Register result = 0;
  std::vector<Register> operands;
  core::IntegerOp op = core::IntegerOp::Add;
  core::Expr host;

  /// A loop has one, and a branch two. Each leaves its `yielded` in the step's `carried`.
  struct Block {
    std::vector<Step> steps;
    std::vector<Register> yielded;
  };
  std::vector<Block> blocks;
  std::vector<Register> carried;

  /// For a transfer, it is what each byte costs.
  CoreWork work;
  /// A place in `CountPlan::operationNames`, and how many.
  int operationKind = 0;
  double operations = 0, bufferBytes = 0;

  int tensor = 0;
  std::vector<int64_t> sides;
  double elementBytes = 0;
  bool isStore = false;
  /// How many cores are served by one transfer.
  double sharers = 1;
  /// Whether a read is of the tensor under another shape, and so its element is not looked for.
  bool isReshaped = false;
  /// The tensor of indices that gathered rows are chosen by, or -1; and how many rows the tile has.
  int chooser = -1;
  double rows = 1;
  Spread spread;
  /// A place in `CountPlan::sites`, or -1. A matmul has one, and so has a **spill**: a transfer in a loop, of a tile
  /// that the compiler sends through the workspace and back within a launch.
  int site = -1;
};

struct CountPlan {
  struct Tensor {
    std::string name; ///< Empty for a temporary.
    std::vector<core::Expr> shape;
    double elementBytes;
  };
  struct Launch {
    core::Expr shares;
    Register share;
    std::vector<Step> steps;
    /// How many shares a core has under way at once, which hides their waits from each other.
    double together = 1;
    double startingWaits = 0;
    int site = 0;
  };
  /// A line of the user's.
  struct Site {
    std::string place;
    /// The largest hardware tile of its matmuls, as rows, columns and K.
    std::array<int64_t, 3> tile{1, 1, 1};
    bool missesTensorCores = false;
  };
  std::vector<Tensor> tensors;
  std::vector<Launch> launches;
  /// The matmuls of the program as it was written, in its own loops.
  std::vector<Step> ownWork;
  std::vector<std::string> operationNames;
  std::vector<Site> sites;
  int registers = 0;
};

struct LaunchCount {
  LaunchWork work;
  std::vector<double> operations;
  double cacheBytes = 0, bufferBytes = 0;
  /// Its place in the plan.
  size_t launch = 0;
  /// What each core would do if all had the same.
  CoreWork even;
  /// By site.
  std::vector<double> matrixOperations, spilledBytes;
  /// A sentence for each tensor whose values were wanted and not known.
  std::set<std::string> assumptions;
};

struct CountOptions {
  /// Takes far fewer samples.
  bool isRough = false;
  bool omitsSpills = false;
};

/// A tensor's elements in row-major order, or nothing if they are not known.
using Contents = std::function<const std::vector<int64_t> *(const std::string &name)>;

/// One for each launch that would run. An element that is not known is what its read's Spread says. Throws
/// tile::Error if a loop would then have no end.
std::vector<LaunchCount> count(const CountPlan &plan, std::span<const int64_t> frame, const Contents &contents,
                               const Rates &rates, const CountOptions &options = {});
/// Gives only `matrixOperations`: those of `CountPlan::ownWork`, with each matmul padded to whole hardware tiles.
LaunchCount countOwnWork(const CountPlan &plan, std::span<const int64_t> frame, const Contents &contents,
                         const Rates &rates);

} // namespace tile::cost
