// What is measured. To add a row, write a function that prepares both sides, and list it at the end.
#include "bench/Data.h"
#include "bench/Peers.h"
#include "bench/Row.h"
#include "tile/kernels.h"

#include <cmath>

namespace tile::bench {
namespace {

using enum Comparison::Unit;

/// The type that the device's vendor library is timed on.
DType denseTypeOf(Device device) { return device.name() == "cpu" ? f32 : bf16; }

struct Product {
  Product(Device device, int64_t size, bool bTransposed)
      : a(device, denseTypeOf(device), {size, size}), b(device, denseTypeOf(device), {size, size}), size(size),
        bTransposed(bTransposed) {}

  Array makeOutput() const { return {a.array.device(), a.array.dtype(), {size, size}}; }

  Contender contender(const Peer &peer, const Array &out) const {
    auto check = [*this, out] {
      checkProduct(out, size, [&](int64_t m, int64_t n, int64_t k) {
        return a.at(m, k) * (bTransposed ? b.at(n, k) : b.at(k, n));
      });
    };
    return {peer.name, peer.run, check, 2 * std::pow(size, 3)};
  }

  Contender vendor() const {
    Array out = makeOutput();
    return contender(vendorMatmul(a.array, b.array, out, bTransposed), out);
  }

  RandomArray a, b;
  int64_t size;
  bool bTransposed;
};

Comparison matmul(Device device, int64_t size, bool bTransposed) {
  Product product(device, size, bTransposed);
  Array out = product.makeOutput();
  PreparedLaunch launch =
      kernels::matmul.prepare({{"a", product.a.array}, {"b", product.b.array}, {"out", out}, {"b_trans", bTransposed}});
  return {Flops, product.contender({"Tile", launch}, out), product.vendor()};
}

/// The peer multiplies dense operands of the same shape.
Comparison scaledMatmul(Device device, int64_t size) {
  constexpr int64_t block = 32;
  RandomArray a(device, f8e4m3, {size, size}), scaleA(device, f8e8m0, {size, size / block});
  RandomArray b(device, f8e4m3, {size, size}), scaleB(device, f8e8m0, {size, size / block});
  Array out(device, denseTypeOf(device), {size, size});
  PreparedLaunch launch = kernels::scaled_mm.prepare({{"a", a.array},
                                                      {"b", b.array},
                                                      {"scale_a", scaleA.array},
                                                      {"scale_b", scaleB.array},
                                                      {"out", out},
                                                      {"out_dtype", out.dtype()},
                                                      {"b_trans", true}});
  auto check = [=] {
    checkProduct(out, size, [&](int64_t m, int64_t n, int64_t k) {
      return a.at(m, k) * scaleA.at(m, k / block) * b.at(n, k) * scaleB.at(n, k / block);
    });
  };
  Contender peer = Product(device, size, /*bTransposed=*/true).vendor();
  return {Flops, {"Tile", launch, check, peer.work}, peer};
}

Comparison gatherMatmul(Device device, int rows, int width, int columns) {
  constexpr int pageSize = 64;
  const int cachedRows = 2 * rows, pages = cachedRows / pageSize;
  RandomArray source(device, bf16, {cachedRows, width}), other(device, bf16, {width, columns});
  std::vector<int32_t> picks = randomChoice(rows, cachedRows), table = randomChoice(pages, pages);
  Array indices(device, i32, {1, rows}), pageTable(device, i32, {1, pages});
  indices.copy_from(picks);
  pageTable.copy_from(table);
  auto checkOf = [=](const Array &out) {
    return [=] {
      checkProduct(out, width, [&](int64_t m, int64_t n, int64_t k) {
        return source.at(table[picks[m] / pageSize] * pageSize + picks[m] % pageSize, k) * other.at(k, n);
      });
    };
  };

  Array out(device, bf16, {rows, columns}), peerOut(device, bf16, {rows, columns}),
      gathered(device, bf16, {rows, width});
  PreparedLaunch launch = kernels::gather_matmul.prepare({{"src", source.array},
                                                          {"indices", indices},
                                                          {"page_table", pageTable},
                                                          {"other", other.array},
                                                          {"out", out},
                                                          {"block_size", pageSize}});
  Peer gather = gatherRows(source.array, indices, pageTable, pageSize, gathered);
  Peer multiply = vendorMatmul(gathered, other.array, peerOut, /*bTransposed=*/false);
  auto both = [=] {
    gather.run();
    multiply.run();
  };
  double flops = 2.0 * rows * width * columns;
  return {Flops, {"Tile", launch, checkOf(out), flops}, {"gather + " + multiply.name, both, checkOf(peerOut), flops}};
}

/// Each side counts the bytes that it reads and writes.
Comparison blockwiseQuant(Device device, int64_t count) {
  constexpr int64_t block = 256;
  RandomArray x(device, f32, {count});
  Array q(device, i8, {count}), scales(device, f32, {count / block}), offsets(device, f32, {count / block});
  PreparedLaunch launch =
      kernels::blockwise_quant.prepare({{"x", x.array}, {"q", q}, {"scales", scales}, {"offsets", offsets}});
  auto scaleOf = [=](int64_t index) {
    double largest = 0;
    for (int64_t i = 0; i < block; ++i)
      largest = std::max(largest, std::abs(x.at(index * block + i)));
    return largest / 127;
  };
  auto check = [=] {
    checkSample(scales, [&](int64_t i) { return Expected{scaleOf(i), scaleOf(i) * 1e-6}; });
    checkSample(q, [&](int64_t i) { return Expected{x.at(i) / scaleOf(i / block), 0.5001}; });
  };
  size_t bytes = x.array.size_bytes() + q.size_bytes() + scales.size_bytes() + offsets.size_bytes();

  Array copy(device, f32, {count});
  Peer peer = deviceCopy(x.array, copy);
  auto checkCopy = [=] { checkSample(copy, [&](int64_t i) { return Expected{x.at(i), 0}; }); };
  return {Bytes,
          {"Tile", launch, check, static_cast<double>(bytes)},
          {peer.name, peer.run, checkCopy, 2.0 * copy.size_bytes()}};
}

Comparison launchCost(Device device) {
  Comparison small = matmul(device, 128, /*bTransposed=*/true);
  Peer bare = bareLaunch();
  return {Launches, small.ours, {bare.name, bare.run}};
}

/// The peer multiplies an f32 matrix of the same shape.
Comparison oneRowOfMxfp4(Device device, int64_t size) {
  constexpr int64_t block = 32;
  RandomArray a(device, f32, {1, size}), b(device, f4e2m1, {size, size}), scales(device, f8e8m0, {size, size / block});
  RandomArray dense(device, f32, {size, size});
  Array out(device, f32, {1, size}), peerOut(device, f32, {1, size});
  PreparedLaunch launch = kernels::scaled_mm.prepare(
      {{"a", a.array}, {"b", b.array}, {"scale_b", scales.array}, {"out", out}, {"b_trans", true}});
  auto check = [=] {
    checkProduct(out, size,
                 [&](int64_t, int64_t n, int64_t k) { return a.at(k) * b.at(n, k) * scales.at(n, k / block); });
  };
  auto checkPeer = [=] {
    checkProduct(peerOut, size, [&](int64_t, int64_t n, int64_t k) { return a.at(k) * dense.at(n, k); });
  };
  Peer peer = vendorMatrixVector(dense.array, a.array, peerOut);
  double flops = 2 * std::pow(size, 2);
  return {Flops, {"Tile", launch, check, flops}, {peer.name, peer.run, checkPeer, flops}};
}

} // namespace

std::vector<Row> allRows() {
  return {
      {"cuda", "matmul bf16 4096^3", 0.97, [](Device device) { return matmul(device, 4096, false); }},
      {"cuda", "matmul bf16 4096^3 b_trans", 0.97, [](Device device) { return matmul(device, 4096, true); }},
      {"cuda", "matmul bf16 8192^3", 0.97, [](Device device) { return matmul(device, 8192, false); }},
      {"cuda", "matmul bf16 8192^3 b_trans", 0.97, [](Device device) { return matmul(device, 8192, true); }},
      {"cuda", "scaled_mm MXFP8 8192^3", 0.88, [](Device device) { return scaledMatmul(device, 8192); }},
      {"cuda", "gather_matmul 65536x576x128", 1.2, [](Device device) { return gatherMatmul(device, 65536, 576, 128); }},
      {"cuda", "blockwise_quant f32 2^28", 0.85, [](Device device) { return blockwiseQuant(device, 1 << 28); }},
      {"cuda", "host time of a launch", 2, launchCost},
      {"cpu", "matmul f32 2048^3", 0.85, [](Device device) { return matmul(device, 2048, false); }},
      {"cpu", "scaled_mm MXFP8 2048^3", 0.85, [](Device device) { return scaledMatmul(device, 2048); }},
      {"cpu", "scaled_mm MXFP4 1x8192x8192", 3, [](Device device) { return oneRowOfMxfp4(device, 8192); }},
  };
}

} // namespace tile::bench
