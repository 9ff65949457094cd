// Two mistakes that hardware cannot rule out for free: a read of a temporary that nothing wrote, and a `parallel_loop`
// whose iterations conflict. The reference throws tile::Error for both, at the user's line.
#pragma once

#include "sim/reference/Values.h"

#include <map>
#include <unordered_map>

namespace tilec::reference {

/// The user's file and line.
std::string placeOf(Operation *op);

/// Throws Unwritten for an element of a temporary that `storeWritten` has not written.
Bits loadWritten(const TensorValue &tensor, const Point &point, Operation *reader);
void storeWritten(const TensorValue &tensor, const Point &point, Bits bits);

enum class AccessKind : uint8_t { Read, Write, Add, Max, Min };

struct ElementAccess {
  AccessKind kind;
  Operation *op;
  Bits written = 0;
};

/// One run of a parallel loop. Iterations may all read an element, all update it atomically in one way, or all write
/// the same value to it.
class ParallelLoop {
public:
  explicit ParallelLoop(Operation *loop) : loop(loop) {}

  void record(int64_t iteration, const TensorValue &tensor, const Point &point, const ElementAccess &access);
  /// A snapshot may be used after the loop has ended.
  void finish();

private:
  struct Use {
    int64_t iteration;
    ElementAccess access;
  };
  /// Enough of an element's uses to find any conflict: its first, and the first that does not commute with that.
  using Uses = SmallVector<Use, 2>;

  Operation *loop;
  std::map<std::shared_ptr<Memory>, std::unordered_map<int64_t, Uses>> uses;
  bool isRunning = true;
};

struct Iteration {
  std::shared_ptr<ParallelLoop> loop;
  int64_t index = 0;
};
using Iterations = SmallVector<Iteration, 2>;

void recordAccess(const Iterations &iterations, const TensorValue &tensor, const Point &point,
                  const ElementAccess &access);

} // namespace tilec::reference
