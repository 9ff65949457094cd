#pragma once

#include "tile/array.h"

#include <memory>
#include <optional>

namespace tile::collectives {

/// The graph that a stream is being captured into, if any.
using Capture = std::optional<uint64_t>;

/// A library that moves data between ranks. Its arrays are dense and on its device. Failures are thrown as tile::Error.
class Engine {
public:
  Engine(Device device, int rank, int size) : device(device), rank(rank), size(size) {}
  virtual ~Engine() = default;

  const Device device;
  const int rank, size;

  /// Each rank's bytes, which are equally many, one after another. It waits for them.
  virtual std::vector<std::byte> gatherOnHost(std::span<const std::byte> own) = 0;
  /// Ranks of one colour become a group, in the order of their keys.
  virtual std::unique_ptr<Engine> split(int colour, int key, int members) = 0;

  /// The type in which elements travel when they are summed.
  virtual DType sumTypeOf(DType type) const { return type; }
  /// The most bytes in an array of one call.
  virtual size_t mostBytes() const { return SIZE_MAX; }

  /// Whether its calls can be recorded in a graph.
  virtual bool canBeCaptured() const { return false; }

  /// Every collective is between these two, which order it after the last, whatever their streams. One that is being
  /// captured is ordered only after the last of its own graph.
  virtual void begin(const Stream &stream, Capture capture) {}
  virtual void end(const Stream &stream, Capture capture) {}

  /// In place.
  virtual void allReduce(const Array &sums, const Stream &stream) = 0;
  virtual void reduceScatter(const Array &parts, const Array &out, const Stream &stream) = 0;
  virtual void allGather(const Array &own, const Array &out, const Stream &stream) = 0;
  virtual void allToAll(const Array &x, std::span<const size_t> sentBytes, const Array &out,
                        std::span<const size_t> receivedBytes, const Stream &stream) = 0;

  /// An `allReduce` that follows the stream's work so far, and holds up none of its later work until `join`.
  virtual void allReduceBeside(const Array &sums, const Stream &stream) = 0;
  virtual void join(const Stream &stream) = 0;
};

/// Whether a launcher says that there are other ranks.
bool isOneOfMany();
std::unique_ptr<Engine> openMpi(Device device);

std::vector<std::byte> makeNcclId();
std::unique_ptr<Engine> openNccl(Device device, std::span<const std::byte> id, int rank, int size);

} // namespace tile::collectives
