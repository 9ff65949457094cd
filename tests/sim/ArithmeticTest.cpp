#include "tests/sim/Harness.h"

#include <fmt/core.h>

namespace tile::sim::testing {
namespace {

struct Case {
  /// Leaves its result in %p0, %h0, %r0 or %d0, whichever the last statement names first.
  std::string statements;
  uint64_t expected;
};

void check(const std::vector<Case> &cases) {
  for (const auto &[statements, expected] : cases) {
    size_t last = statements.rfind(';') + 1;
    char file = statements[statements.find('%', last) + 1];
    const char *widen = file == 'p'   ? "selp.b64 %d0, 1, 0, %p0;"
                        : file == 'h' ? "cvt.u64.u16 %d0, %h0;"
                        : file == 'r' ? "cvt.u64.u32 %d0, %r0;"
                                      : "";
    EXPECT_EQ(fmt::format("{:#x}", runThreads(fmt::format("{};{}", statements, widen), 1)[0]),
              fmt::format("{:#x}", expected))
        << statements;
  }
}

TEST(Arithmetic, Integers) {
  check({{"add.s16 %h0, 0x7FFF, 2", 0x8001},
         {"add.sat.s32 %r0, 0x7FFFFFFF, 2", 0x7FFFFFFF},
         {"add.s16x2 %r0, 0x0001FFFF, 0x00010001", 0x00020000},
         {"sub.s64 %d0, 1, 2", ~0ull},
         {"mul.lo.u16 %h0, 0xFFFF, 0xFFFF", 1},
         {"mul.hi.s32 %r0, -2, 0x40000000", 0xFFFFFFFF},
         {"mul.hi.u64 %d0, -1, 16", 15},
         {"mul.wide.s16 %r0, -3, 1000", uint32_t(-3000)},
         {"mad.wide.u32 %d0, 0xFFFFFFFF, 2, 3", 0x200000001},
         {"div.s64 %d0, -7, 2", uint64_t(-3)},
         {"rem.s32 %r0, -7, 2", 0xFFFFFFFF},
         {"div.s32 %r0, 0x80000000, -1", 0x80000000},
         {"div.u32 %r0, 0x80000000, -1", 0},
         {"min.s16 %h0, -1, 1", 0xFFFF},
         {"min.u32 %r0, -1, 1", 1},
         {"max.relu.s32 %r0, -5, -3", 0},
         {"max.s16x2 %r0, 0xFFFF0005, 0x0001FFFF", 0x00010005},
         {"abs.s16 %h0, -5", 5},
         {"neg.s64 %d0, 1", ~0ull},
         {"dp4a.s32.u32 %r0, 0x01FF0203, 0x01020304, 100", 100 + 1 - 2 + 6 + 12},
         {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0", 6},
         {"sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 0", 4},
         {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xFFFFFFFF}});
}

TEST(Arithmetic, Bits) {
  check({{"shl.b32 %r0, 1, 32", 0},
         {"shl.b16 %h0, 0x00FF, 12", 0xF000},
         {"shr.s32 %r0, -8, 99", 0xFFFFFFFF},
         {"shr.u64 %d0, -1, 64", 0},
         {"shr.s16 %h0, 0x8000, 3", 0xF000},
         {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
         {"shf.r.clamp.b32 %r0, 5, 7, 40", 7},
         {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
         {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
         {"bfe.s32 %r0, 0x80000000, 40, 8", 0xFFFFFFFF},
         {"bfe.u64 %d0, -1, 60, 9", 15},
         {"bfi.b32 %r0, 0xFFF, 0x12345678, 8, 8", 0x1234FF78},
         {"szext.clamp.s32 %r0, 0x18, 4", 0xFFFFFFF8},
         {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8740U", 0xFF774480},
         {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A", 0x6A},
         {"not.b16 %h0, 1", 0xFFFE},
         {"popc.b64 %r0, -1", 64},
         {"clz.b32 %r0, 0", 32},
         {"bfind.s32 %r0, -1", 0xFFFFFFFF},
         {"bfind.shiftamt.u32 %r0, 0x100", 23},
         {"brev.b32 %r0, 3", 0xC0000000}});
}

TEST(Arithmetic, Floats) {
  check({{"add.rn.f32 %r0, 0f3F800000, 0f33800000", 0x3F800000},
         {"add.rp.f32 %r0, 0f3F800000, 0f00000001", 0x3F800001},
         {"sub.rz.f32 %r0, 0f3F800000, 0f00000001", 0x3F7FFFFF},
         {"sub.f32 %r0, 0f7F800000, 0f7F800000", 0x7FFFFFFF},
         {"mul.ftz.f32 %r0, 0f80800000, 0f3F000000", 0x80000000},
         {"mul.sat.f32 %r0, 3.0, 0.5", 0x3F800000},
         {"fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, -1.0", 0xA8800000},
         // The product is a tie, which the tiny addend breaks.
         {"fma.rn.bf16 %h0, 0x3F88, 0x3F88, 0x0001", 0x3F91},
         {"fma.rn.relu.f16x2 %r0, 0x4000C000, 0x42004200, 0", 0x46000000},
         {"mul.rn.bf16x2 %r0, 0x00408040, 0x7E807E80", 0x3F00BF00},
         {"div.rn.f32 %r0, 1.0, 3.0", 0x3EAAAAAB},
         {"div.rz.f32 %r0, 1.0, 3.0", 0x3EAAAAAA},
         {"div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0},
         {"div.rn.f64 %d0, 1.0, 3.0", 0x3FD5555555555555},
         {"sqrt.rn.f32 %r0, 2.0", 0x3FB504F3},
         {"ex2.approx.ftz.f32 %r0, -130.0", 0},
         {"ex2.approx.f32 %r0, -130.0", 0x00080000},
         {"max.f32 %r0, 0f7FC00000, 1.0", 0x3F800000},
         {"max.NaN.f32 %r0, 1.0, 0f7FC00000", 0x7FFFFFFF},
         {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
         {"min.NaN.bf16x2 %r0, 0x7FC03F80, 0x3F804000", 0x7FFF3F80},
         {"neg.f16x2 %r0, 0x3C00BC00", 0xBC003C00},
         {"abs.bf16 %h0, 0xBF80", 0x3F80},
         {"copysign.f32 %r0, -1.0, 2.0", 0xC0000000}});
}

TEST(Arithmetic, Conversions) {
  check({{"mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1", 0xFFFFFF80},
         {"cvt.s8.s32 %h0, 0x180", 0xFF80},
         {"cvt.sat.u8.s32 %h0, -5", 0},
         {"cvt.sat.s32.u64 %r0, -1", 0x7FFFFFFF},
         {"cvt.rni.s32.f32 %r0, 2.5", 2},
         {"cvt.rmi.s32.f32 %r0, -0.5", 0xFFFFFFFF},
         {"cvt.rni.sat.s8.f32 %r0, -300.0", 0xFFFFFF80},
         {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
         {"cvt.rzi.s64.f32 %d0, 1e30", 0x7FFFFFFFFFFFFFFF},
         {"cvt.rzi.u32.f32 %r0, -1.0", 0},
         // Rounding to double first would make this a tie.
         {"cvt.rn.f32.s64 %r0, 0x4000004000000001", 0x5E800001},
         {"cvt.rn.f32.u32 %r0, -1", 0x4F800000},
         {"cvt.rpi.f32.f32 %r0, -0.5", 0x80000000},
         {"cvt.rn.f16.f32 %h0, 65520.0", 0x7C00},
         {"cvt.rz.f16.f32 %h0, 1e9", 0x7BFF},
         {"cvt.rn.satfinite.bf16.f32 %h0, 0f7F800000", 0x7F7F},
         {"cvt.rn.bf16x2.f32 %r0, 1.0, -2.0", 0x3F80C000},
         {"cvt.rn.relu.f16x2.f32 %r0, 1.0, -2.0", 0x3C000000},
         {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000},
         {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, 0f7FC00000", 0x7E7F},
         {"cvt.rn.satfinite.e5m2x2.f16x2 %h0, 0xFC003C00", 0xFB3C},
         {"cvt.rn.f16x2.e4m3x2 %r0, 0xFE01", 0xDF001800},
         {"cvt.bf16.f16 %h0, 0x3C00", 0x3F80},
         {"cvt.pack.sat.s8.s32.b32 %r0, 300, -2, 0xABCD", 0xABCD7FFE}});
}

TEST(Arithmetic, Comparisons) {
  check({{"setp.lt.s16 %p0, -1, 0", 1},
         {"setp.lo.u32 %p0, -1, 0", 0},
         {"setp.ne.f32 %p0, 0f7FC00000, 0.0", 0},
         {"setp.neu.f32 %p0, 0f7FC00000, 0.0", 1},
         {"setp.nan.bf16 %p0, 0x7FC0, 0", 1},
         {"setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1},
         {"setp.gt.f16x2 %p1|%p2, 0x3C000000, 0; xor.pred %p0, !%p1, !%p2", 1},
         {"mov.pred %p1, 0; setp.eq.or.s64 %p0|%p2, 1, 2, !%p1", 1},
         {"testp.finite.f32 %p0, 0f7F800000", 0}});
}

TEST(Arithmetic, MovesAndMemory) {
  check(
      {{"mov.b64 %d0, {1, 2}", 0x200000001},
       {"mov.b32 {_, %h0}, 0x12345678", 0x1234},
       {"mov.b64 {%h1, %h2, %h3, %h4}, 0x0004000300020001; mov.b32 %r0, {%h4, %h2}", 0x00020004},
       {"ld.global.u32 %r0, [table+8]", 30},
       {"ld.shared.u32 %r0, [smem+64]", 0xFFFFFFFF},
       {"st.shared.v2.b8 [smem+2], {1, 0x80}; ld.shared.s16 %d0, [slot+2]", 0xFFFFFFFFFFFF8001},
       {"cvta.shared.u64 %d1, smem; st.u32 [%d1+8], 7; ld.shared.u32 %r0, [smem+8]", 7},
       {".local .align 8 .b8 depot[16]; cvta.local.u64 %d1, depot; st.u64 [%d1+8], 9; ld.local.u64 %d0, [depot+8]", 9},
       {"st.shared.u32 [smem], 5; atom.shared.cas.b32 %r1, [smem], 5, 8; red.shared.or.b32 [smem], 3;"
        "atom.shared.inc.u32 %r2, [smem], 11; ld.shared.u32 %r3, [smem]; mad.lo.u32 %r0, %r1, %r2, %r3",
        55}});
}

} // namespace
} // namespace tile::sim::testing
