#include "codegen/nvidia/SharedMatrix.h"

#include <map>
#include <numeric>

namespace tilec::ptx {

SharedMatrix::SharedMatrix(BufferType type)
    : contiguousAxis(type.getContiguousAxis()), bits(storageBits(type.getElementType())),
      paddedBits(type.getElementBits()), lines(type.getSize(1 - contiguousAxis)),
      lineBytes(type.getSize(contiguousAxis) * paddedBits / 8), width(std::gcd(lineBytes, 128)) {}

Number SharedMatrix::offsetOf(ArrayRef<Number> coordinates) const {
  Number line = coordinates[1 - contiguousAxis] * width, along = coordinates[contiguousAxis];
  Number byte = isPadded() ? (along & -16) + ((along & 15) >> 1) : bits == 4 ? along >> 1 : along * (bits / 8);
  Number swizzle = swizzleOf(line, width);
  return (byte >> llvm::Log2_64(width)) * slabBytes() + line + ((byte & (width - 1)) ^ swizzle);
}

MatrixAtoms SharedMatrix::atoms(int64_t depthAxis) const {
  if (depthAxis == contiguousAxis)
    return {.width = width, .depthIsContiguous = true, .across = 8 * width, .alongDepth = slabBytes()};
  return {.width = width, .depthIsContiguous = false, .across = slabBytes(), .alongDepth = 8 * width};
}

int64_t SharedMatrix::bytesTo(int64_t axis, int64_t position) const {
  if (axis != contiguousAxis)
    return position * width;
  return position / slabElements() * slabBytes() + position % slabElements() * paddedBits / 8;
}

/// As much as can be is a constant, which costs no register: the swizzle repeats every eight lines and every slab, and
/// moves no byte within its 16.
Number addressIn(const SharedMatrix &matrix, Number address, ArrayRef<Number> origin, Layout::Point point,
                 int64_t spread) {
  int64_t whole = 0, piece = matrix.pieceElements();
  for (int64_t axis : {0, 1}) {
    int64_t period = axis == matrix.contiguousAxis ? matrix.slabElements() : 8;
    whole += matrix.bytesTo(axis, point[axis] / period * period);
    point[axis] %= period;
  }
  if (int64_t within = point[matrix.contiguousAxis] % piece; within + spread < piece && within * matrix.bits % 8 == 0) {
    whole += within * matrix.bits / 8;
    point[matrix.contiguousAxis] -= within;
  }
  return address + matrix.offsetOf({origin[0] + point[0], origin[1] + point[1]}) + whole;
}

void writeShared(Machine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                 ArrayRef<Value> fragment, ArrayRef<Number> shift) {
  SmallVector<Number> origin = threadCoordinates(machine, layout);
  for (auto [coordinate, by] : llvm::zip(origin, shift))
    coordinate = coordinate + by;
  int64_t run = std::min(layout.runAlong(matrix.contiguousAxis), matrix.pieceElements());
  int64_t spread = shift.empty() ? layout.ofThread(machine.threads - 1)[matrix.contiguousAxis] : matrix.slabElements();
  Number writer = isFirstHolder(machine, layout);
  for (int64_t first = 0; first < std::ssize(fragment); first += run)
    machine.storeShared(addressIn(matrix, address, origin, layout.ofRegister(first), spread), run * matrix.bits,
                        pack(machine.b, fragment.slice(first, run), element), writer);
}

void writeScales(Machine &machine, BufferType type, Number address, const Layout &layout, ArrayRef<Value> fragment) {
  ScaleChunks chunks{type.getRows(), type.getColumns()};
  SmallVector<Number> origin = threadCoordinates(machine, layout);
  int64_t run = std::min(layout.runAlong(1), ScaleChunks::kBlocks);
  Number writer = isFirstHolder(machine, layout);
  for (int64_t first = 0; first < std::ssize(fragment); first += run) {
    Layout::Point point = layout.ofRegister(first);
    machine.storeShared(address + chunks.offsetOf(origin[0] + point[0], origin[1] + point[1]), 8 * run,
                        pack(machine.b, fragment.slice(first, run), type.getElementType()), writer);
  }
}

/// By `ldmatrix`, if each thread wants two bytes from each of two lines, as that gives them. Otherwise nothing.
static Fragment readTransposedBytes(PtxMachine &gpu, const SharedMatrix &matrix, Number address, Type element,
                                    const Layout &layout, ArrayRef<int64_t> offsets) {
  using Digit = Layout::Digit;
  constexpr int64_t matrices = 4, ofLoad = 4 * matrices;
  int64_t along = matrix.contiguousAxis, down = 1 - along;
  ArrayRef<Digit> registers = layout.registerDigits(), threads = layout.threadDigits();
  if (matrix.paddedBits != 8 || matrix.isPadded() || registers.size() != 3 || threads.size() < 2 ||
      registers.take_front(2) != ArrayRef{Digit{2, down, 1}, Digit{2, along, 1}} ||
      threads.take_front(2) != ArrayRef{Digit{4, down, 2}, Digit{8, along, 2}} ||
      registers[2] != Digit{registers[2].size / matrices * matrices, down, 8})
    return {};
  std::vector<Digit> byLines{{Layout::kWarpSize, down, 1}};
  llvm::append_range(byLines, threads.drop_front(2));
  SmallVector<Number> origin = threadCoordinates(gpu, Layout(2, {}, byLines));
  Fragment fragment;
  for (int64_t first = 0; first < layout.registerCount(); first += ofLoad) {
    Layout::Point point = layout.ofRegister(first);
    Number at =
        addressIn(matrix, address, origin, {point[0] + offsets[0], point[1] + offsets[1]}, matrix.slabElements());
    for (Value word : gpu.loadMatrices(at, /*transposes=*/true))
      fragment.append(unpack(gpu.b, gpu.evaluate("prmt.b32 $0, $1, 0, 0x3120;", word, word.getType()), element, 4));
  }
  return fragment;
}

/// The longest aligned run along an axis that a thread has all of, in whatever order of its registers.
static int64_t heldRunOf(const Layout &layout, int64_t axis) {
  int64_t run = 1;
  while (llvm::any_of(layout.registerDigits(), [&](const Layout::Digit &digit) {
    return digit.axis == axis && digit.stride <= run && digit.stride * digit.size % (2 * run) == 0;
  }))
    run *= 2;
  return run;
}

Fragment readShared(PtxMachine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                    ArrayRef<int64_t> repeats, ArrayRef<int64_t> offsets, int64_t longestRead) {
  if (repeats[0] * repeats[1] == 1)
    if (Fragment bytes = readTransposedBytes(machine, matrix, address, element, layout, offsets); !bytes.empty())
      return bytes;
  SmallVector<Number> thread = threadCoordinates(machine, layout);
  Layout::Point last = layout.ofThread(machine.threads - 1);
  int64_t along = matrix.contiguousAxis;
  int64_t run = repeats[along] > 1 ? 1 : std::min(heldRunOf(layout, along), longestRead);
  // Where all threads want the same place in their lines, as with block scales, one load serves many places.
  int64_t piece = repeats[along] > last[along] && repeats[along] > 1 ? longestRead : 1;
  // The threads' places within a repeated element are multiples of these.
  Layout::Point grains(repeats.begin(), repeats.end());
  for (const Layout::Digit &digit : layout.threadDigits())
    if (digit.axis != Layout::kNoAxis)
      grains[digit.axis] = std::gcd(grains[digit.axis], digit.stride);
  std::map<std::pair<Layout::Point, Layout::Point>, Fragment> loaded;
  Fragment fragment;
  while (std::ssize(fragment) < layout.registerCount()) {
    Layout::Point point = layout.ofRegister(std::ssize(fragment)), carried(2, 0);
    for (int64_t axis : {0, 1}) {
      // What is left over matters only if it can take some thread into the next element.
      if (int64_t rest = point[axis] % repeats[axis]; rest + last[axis] >= repeats[axis])
        carried[axis] = rest - rest % grains[axis];
      point[axis] = point[axis] / repeats[axis] + offsets[axis];
    }
    int64_t count = carried[along] == 0 ? std::max(run, piece) : run, within = point[along] % count;
    point[along] -= within;
    Fragment &elements = loaded[{point, carried}];
    if (elements.empty()) {
      SmallVector<Number> origin;
      for (int64_t axis : {0, 1})
        origin.push_back((thread[axis] + carried[axis]) >> llvm::Log2_64(repeats[axis]));
      Number at = addressIn(matrix, address, origin, point, (last[along] + carried[along]) / repeats[along]);
      Words words = machine.loadShared(at, std::max<int64_t>(count * matrix.bits, 8));
      if (count * matrix.bits == 4)
        words[0] = Number(machine.b, words[0]) >> (((origin[along] + point[along]).resize(16) & 1) << 2);
      elements = unpack(machine.b, words, element, count);
    }
    fragment.push_back(elements[within]);
  }
  return fragment;
}

} // namespace tilec::ptx
