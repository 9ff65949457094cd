#include "core/Serialize.h"

#include "core/Fields.h"
#include "tile/error.h"

namespace tile {

/// A report is for people, and Kernel::report compiles afresh.
static std::tuple<> fieldsOf(LaunchReport &) { return {}; }

} // namespace tile

namespace tile::core {

TILE_FIELDS(Parameter, name, role, type, shape, storage)
TILE_FIELDS(Requirement, lhs, rhs, atMost, what)
TILE_FIELDS(Signature, kernel, sizes, parameters, requirements, reducedSizes, innerSizes, divisors, loopScalars)
TILE_FIELDS(TensorFacts, contiguousAxis, aligned, alignedAddress, dense)
TILE_FIELDS(IndexFacts, bound, divisor, positive)
TILE_FIELDS(Variant, sizes, parameters, scalars)
TILE_FIELDS(TensorMap, address, elementBytes, sizes, byteStrides, box, swizzleBytes, spreadsNibbles, isF32)
TILE_FIELDS(HostValue, expr, form)
TILE_FIELDS(Launch, entry, cores, threads, clusterSize, sharedBytes, tensorMaps, startsEarly, buffers, values, report)
TILE_FIELDS(Temporary, bytes, isOverlaid, holdsCounters, firstLaunch, lastLaunch)
TILE_FIELDS(Artifact, target, signature, variant, code, temporaries, launches)

namespace {

/// An expression is written in postfix order, each term as its kind and a number.
enum Term : uint8_t { End, Constant, Slot, Operation };

} // namespace

void writeExpr(ByteWriter &writer, const Expr &expr) {
  auto term = [&](Term kind, int64_t value) {
    writer.number(kind);
    writer.number(value);
    return 0;
  };
  expr.fold<int>([&](int64_t value) { return term(Constant, value); }, [&](int slot) { return term(Slot, slot); },
                 [&](IntegerOp op, int, int) { return term(Operation, static_cast<int64_t>(op)); });
  writer.number(End);
}

Expr readExpr(ByteReader &reader) {
  std::vector<Expr> stack;
  for (int64_t kind = reader.number(); kind != End; kind = reader.number()) {
    int64_t value = reader.number();
    if (kind != Operation) {
      stack.push_back(kind == Slot ? Expr::slot(static_cast<int>(value)) : Expr(value));
      continue;
    }
    if (stack.size() < 2)
      throw Error("an expression lacks an operand");
    Expr rhs = std::move(stack.back());
    stack.pop_back();
    stack.back() = Expr::combine(static_cast<IntegerOp>(value), stack.back(), rhs);
  }
  if (stack.size() != 1)
    throw Error("an expression does not have one value");
  return stack.back();
}

// LEB128 of the number's bits.
void ByteWriter::number(int64_t value) {
  auto bits = static_cast<uint64_t>(value);
  for (; bits >= 128; bits >>= 7)
    bytes += static_cast<char>(bits | 128);
  bytes += static_cast<char>(bits);
}

void ByteWriter::text(std::string_view value) {
  number(std::ssize(value));
  bytes += value;
}

void ByteWriter::variant(const Variant &value) { write(*this, value); }
void ByteWriter::artifact(const Artifact &value) { write(*this, value); }

int64_t ByteReader::number() {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    bits |= uint64_t{byte & 127U} << shift;
    if (byte < 128)
      return static_cast<int64_t>(bits);
  }
  throw Error("it ends inside a number");
}

size_t ByteReader::count() {
  auto claimed = static_cast<uint64_t>(number());
  if (claimed > rest.size())
    throw Error("it ends inside a list");
  return claimed;
}

std::string_view ByteReader::text() {
  size_t length = count();
  std::string_view value = rest.substr(0, length);
  rest.remove_prefix(length);
  return value;
}

Artifact ByteReader::artifact() {
  Artifact value;
  read(*this, value);
  return value;
}

} // namespace tile::core
