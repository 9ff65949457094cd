// What a call would take with each schedule.
//
// Lowering each candidate to count its work would take longer than compiling the kernel. So the work is predicted from
// the kernel's products, and then priced as any other (see cost/Price.h).
#pragma once

#include "core/Schedule.h"
#include "cost/Price.h"
#include "cost/Workload.h"

namespace tilec {

class SchedulePricer {
public:
  using Schedule = tile::core::Schedule;

  /// `sizes` are the call's named ones.
  SchedulePricer(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
                 const tile::cost::Rates &chip);

  /// Only for ranking: it leaves out what all schedules pay alike.
  double microsecondsOf(const Schedule &schedule) const;

  /// Of a launch that computes an operand ahead.
  double microsecondsToCompute(const ProductOperand::Computation &operand, double elements) const;
  /// Whether an operand that is not computed ahead would keep several tiles on one core, which no price here shows.
  bool serializesTiles(const Schedule &schedule) const;

  /// Whether each part of K would have a core to itself, and be long enough to fill that core's pipeline.
  bool hasRoomForParts(const tile::core::Schedule &schedule) const;
  bool hasIdleCores(const tile::core::Schedule &schedule) const;
  /// A large operand that meets only one tile of the other, as the schedule's `stream` names it.
  int64_t streamedOperand(const Schedule &schedule) const;
  /// How many steps along K of a swapped product the buffers hold.
  int64_t stepsInBuffers(const Schedule &schedule) const;
  /// See passes/analysis/Instructions.h.
  bool hasFewColumns(const Schedule &schedule) const;
  bool dividesDepth(int64_t step) const { return std::fmod(depth, static_cast<double>(step)) == 0; }
  /// Those of one product, or of a group that has any.
  double typicalRows() const { return rows.span; }
  int64_t rowsOfView() const { return static_cast<int64_t>(std::min(rows.view, rows.span)); }

private:
  struct Axis {
    double view, views, span;
  };
  /// How many tiles there are along the program's rows and columns.
  struct Tiles {
    double down, across;
  };

  Tiles tilesOf(const Schedule &schedule) const;
  double tilesOfGroup(double height) const;
  double bytesOfElement(const Schedule &schedule) const;
  double partDepthOf(const Schedule &schedule) const;
  bool decodesInRegisters(const Schedule &schedule) const;
  bool hasAlignedScales() const;
  bool clustersRows(const Schedule &schedule) const;
  double blocksPerCoreOf(const Schedule &schedule) const;
  double shareOfDecoding(const Schedule &schedule) const;
  double groupsInBlockOf(const Schedule &schedule) const;
  tile::cost::CoreWork workOfItem(const Schedule &schedule) const;
  double memoryBytesOf(const Schedule &schedule) const;
  double partsOfLastWave(const Schedule &schedule) const;
  double roundsOf(double share) const;
  double microsecondsAhead(const Schedule &schedule) const;

  const Workload &workload;
  const Target &target;
  tile::cost::Rates rates;
  Axis rows, columns;
  double repeats, depth, products;
  /// How many groups have rows, and how many elements of each operand are read or could be.
  double busyGroups = 1, leftRead, rightRead, leftStored, rightStored;
};

} // namespace tilec
