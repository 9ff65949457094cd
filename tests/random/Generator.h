// Plans a program from the top down: a statement wants a tile of some shape and type, and an operation that can give
// it wants its operands in turn.
//
// Apart from those of Reals.cpp, results are exact, because every value is a whole number (or NaN) with a known bound,
// and operands are cut down wherever a sum could otherwise depend on its order. Programs are valid because each axis of
// each tile remembers the innermost loop or branch that its valid extent depends on, and is padded before it is carried
// through that.
#pragma once

#include "tests/random/Program.h"

#include <memory>

namespace tile::random {

/// A number in the program's text, or a name that is bound to it at launch.
struct Size {
  int64_t value = 1;
  bool named = false;

  std::string name() const { return "S" + std::to_string(value); }
  Dim dim() const { return named ? Dim(name()) : Dim(value); }
  bool operator==(const Size &) const = default;
};
using Sizes = std::vector<Size>;
constexpr Size kUnit;

Shape shapeOf(const Sizes &sizes);
int64_t elementsOf(const Sizes &sizes);
bool isStatic(const Sizes &sizes);

/// Holds a variable while the body is traced. Each trace, and each iteration of a loop, makes it anew.
template <typename T> struct Slot {
  std::shared_ptr<std::optional<T>> held = std::make_shared<std::optional<T>>();
  T &operator*() const { return **held; }
};

/// A **level** counts the loops and branches around a place in the program.
struct Position : Slot<Index> {
  int level = 0;
};
Offsets offsetsOf(const std::vector<Position> &positions);

struct Value : Slot<Tile> {
  Sizes shape;
  DType type = f32;
  /// No finite element is larger in magnitude.
  double most = 0;
  /// For each axis, the level that decides its valid extent.
  std::vector<int> levels;
  uint64_t id = 0;

  int rank() const { return static_cast<int>(shape.size()); }
};

/// A tile of real numbers, which on a device are at most `error` from those of the reference.
struct Real {
  Value value;
  double error = 0;
};

struct Memory : Slot<Tensor> {
  Sizes shape, tileShape;
  DType type = f32;
  double most = 0;
  bool writable = false;
  /// The level at which it is declared.
  int level = 0;
  uint64_t id = 0;
};

/// An open loop, which steps through an axis a tile at a time.
struct Tiling {
  Position at;
  int64_t step = 1;
  Size extent;
  /// The rows that are left of a segment.
  std::optional<Position> valid;
  /// Whether it is a `parallel_loop`.
  bool promised = false;
};

/// Where a tile lies in a tensor.
struct Window {
  Sizes tensor;
  std::vector<Position> offsets;
  /// By axis of the tile.
  std::vector<std::optional<Position>> valid;
};

struct Want {
  Sizes shape;
  DType type = f32;
  /// How many operations may be stacked to make it.
  int depth = 0;
};

/// The bound of a variable or a tensor that is added to. What is assigned and what is added each stay well under it.
constexpr double kAccumulated = 0x1p22, kAssigned = 0x1p20, kAdded = 0x1p17;
constexpr int kMaxRank = 5;
/// Out of range, unless it is cut to 32 bits.
constexpr int64_t kPast32Bits = int64_t{1} << 32;

/// The type holds every whole number up to this.
double exactIn(DType type);
bool isWide(DType type);
DType anyType(Choices &c);

class Generator {
public:
  explicit Generator(Program &program) : program(program) {}
  void plan(Choices c);

private:
  using Steps = std::vector<std::function<void()>>;

  /// What is in reach at one place in the program.
  struct Scope {
    int level = 0, promisedLevel = 0;
    int64_t trips = 1;
    std::vector<Value> values;
    std::vector<std::pair<Value, int>> variables;
    std::vector<std::pair<Position, int>> counters;
    std::vector<Position> positions;
    std::vector<Tiling> tilings;
    std::vector<Memory> temporaries;
  };

  // Generator.cpp: what the rest is built with.
  Value make(Sizes shape, DType type, double most, std::vector<int> levels, const std::function<Tile()> &build);
  /// An element-wise result.
  Value combine(const std::vector<Value> &operands, DType type, double most, const std::function<Tile()> &build);
  Position makePosition(int level, const std::function<Index()> &build);
  Position constant(int64_t number);
  Value convert(const Value &x, DType type);
  Value limit(Choices c, const Value &x, double most);
  Value widen(const Value &x, const Sizes &shape);
  /// Wholly valid, unless its box is decided at `level` or outside it.
  Value steady(const Value &x, int level);
  Size sized(int64_t value, bool named);
  int64_t room() const { return std::max<int64_t>(budget / scope.trips, 4); }
  Size anySize(Choices c, int64_t most);
  Sizes anyShape(Choices c);
  void schedule(Choices c);

  // Indices.cpp
  Position anyPosition(Choices c, int depth);
  /// Near a loop's own offset, so that its iterations may or may not meet.
  Position offsetFrom(Choices c, const Position &at, int64_t size, int64_t whole);
  Position offsetUpTo(Choices c, int64_t most);
  /// Computed by way of a sum or a product that passes 64 bits.
  Position wrapped(Choices c, const Position &x, int64_t most);

  // Memory.cpp
  enum class Use : uint8_t { Read, Write, Update };
  Memory declare(Choices c, Use use, const Sizes &shape, DType type, int64_t least, int64_t most);
  Memory declareArgument(Choices c, Use use, const Sizes &shape, DType type, int64_t least, int64_t most);
  void declareUnboundSizes();
  Window newWindow(Choices c, const Sizes &shape, bool writes);
  Window windowIn(Choices c, const Memory &memory, const Sizes &shape);
  Value viewOf(const Memory &memory, const Window &window, const Sizes &shape);
  Value viewOfNew(Choices c, const Sizes &shape, DType type, int64_t least, int64_t most);
  std::optional<Memory> pickMemory(Choices &c, const std::function<bool(const Memory &)> &suits);
  Value load(Choices c, const Want &want);
  Memory newState(Choices c, const Window &window, const Sizes &tileShape, DType type);
  void storeToNew(Choices c, const Value &x);
  void store(Choices c);
  void storeToOld(Choices c);
  void write(Choices c, const Value &x, const Memory &memory, const Window &window);
  void declareTemporary(Choices c);

  // Tiles.cpp
  Value tile(Choices c, Want want);
  /// A tile that is computed from `x`, if its shape allows.
  Value tileFrom(Choices c, const Value &x, const Want &want);
  Value leaf(Choices c, const Want &want);
  std::optional<Value> adapt(Choices c, const Value &x, const Sizes &shape);
  Value indicesBelow(Choices c, const Sizes &shape, int64_t count);
  Sizes broadcastable(Choices c, Sizes shape);
  // Each takes the decisions of its first operand apart, so that shrinking can leave that operand in its place.
  Value arithmetic(Choices c, Choices first, const Want &want);
  Value function(Choices c, Choices first, const Want &want);
  Value selection(Choices c, Choices first, const Want &want);
  Value conversion(Choices c, Choices first, const Want &want);
  Value masking(Choices c, Choices first, const Want &want);
  Value padding(Choices c, Choices first, const Want &want);

  // Shapes.cpp
  Value cutFrom(Choices c, const Value &x, const Sizes &shape);
  Value part(Choices c, Choices first, const Want &want);
  Value transposition(Choices c, Choices first, const Want &want);
  Value reshaping(Choices c, Choices first, const Want &want);
  Value joining(Choices c, Choices first, const Want &want);
  Value packing(Choices c, Choices first, const Want &want);
  Value gathering(Choices c, Choices first, const Want &want);
  Value pagedGathering(Choices c, Choices first, const Want &want);

  // Sums.cpp
  Value reduceAlong(Choices c, const Value &x, int axis);
  Value reduction(Choices c, Choices first, const Want &want);
  Value scan(Choices c, Choices first, const Want &want);
  Value product(Choices c, Choices first, const Want &want);
  Value scaledProduct(Choices c, Choices first, const Want &want);
  Value gatedProduct(Choices c, Choices first, const Want &want);
  Size anyDepth(Choices c, const Sizes &shape);

  // Reals.cpp
  void storeReal(Choices c);
  Real real(Choices c, const Sizes &shape, int depth);
  Real realView(Choices c, const Sizes &shape, DType type, int64_t least, int64_t most);
  Real rounded(const Real &x, DType type);
  Real realArithmetic(Choices c, const Real &a, int depth);
  Real realFunction(Choices c, const Real &x);
  Real realReduction(Choices c, const Real &x);
  Real realProduct(Choices c, const Sizes &shape, int depth);
  Real realScaledProduct(Choices c, const Sizes &shape);

  // Statements.cpp
  void block(Choices c);
  void statement(Choices c);
  Steps nested(int64_t trips, const std::function<void()> &planBody);
  void control(Choices c);
  void tiledLoop(Choices c, Choices body);
  void tiledLoopAround(Choices c, const std::function<void()> &planBody);
  void nest(Choices c);
  void boundedLoop(Choices c, Choices body);
  void segmentLoop(Choices c, Choices body);
  void branch(Choices c, Choices body);
  void innerBlock(Choices c);
  void assign(Choices c);
  void hint(Choices c);

  Program &program;
  Steps declarations, steps;
  Scope scope;
  std::vector<Memory> arguments;
  std::set<int64_t> namedSizes, boundSizes;
  /// The few sizes that a program's tiles have, so that they often fit each other; and an extent to tile with each.
  std::vector<std::pair<Size, Size>> palette;
  /// What the next leaf should be.
  std::optional<Value> pending;
  /// The most elements that one operation may compute, over all its iterations.
  int64_t budget = 0;
  /// How many more operations and statements to plan.
  int fuel = 0;
  /// Whether empty tensors and offsets out of range are common. They leave less to compare, so most programs lack them.
  bool rough = false;
  /// Whether indices that wrap are common; and views that start before their tensors, or end after them.
  bool wraps = false, overhangs = false;
  /// Whether arrays are as the fast paths want them: aligned and in plain order.
  bool tidy = false;
  bool hasOutput = false;
};

} // namespace tile::random
