// Random statements: loops, branches, assignments and hints.
#include "tests/random/Generator.h"

#include <algorithm>

namespace tile::random {
namespace {

void run(const std::vector<std::function<void()>> &steps) {
  for (const auto &step : steps)
    step();
}

} // namespace

void Generator::block(Choices c) {
  for (int percent : {100, 55, 25})
    if (Choices own = c.fork(); c.chance(percent) && (fuel > 0 || percent == 100))
      statement(own);
}

void Generator::statement(Choices c) {
  --fuel;
  bool canAssign = !scope.variables.empty() || !scope.counters.empty();
  int nests = scope.level < 3 && fuel > 0 && room() >= 64 ? 12 - 3 * scope.level : 0;
  using Planner = void (Generator::*)(Choices);
  constexpr Planner planners[] = {&Generator::store,  &Generator::control,          &Generator::storeToOld,
                                  &Generator::assign, &Generator::declareTemporary, &Generator::hint,
                                  &Generator::nest,   &Generator::storeReal};
  (this->*planners[c.weighted({6, nests, 3, canAssign ? 6 : 0, 1, 1, scope.level == 0 ? 5 : 0, 3})])(c.fork());
}

Generator::Steps Generator::nested(int64_t trips, const std::function<void()> &planBody) {
  Scope outer = scope;
  Steps before = std::exchange(steps, {});
  ++scope.level;
  scope.trips *= std::max<int64_t>(trips, 1);
  planBody();
  scope = outer;
  return std::exchange(steps, before);
}

void Generator::control(Choices c) {
  Choices own = c.fork(), body = c.fork(), counting = c.fork();
  std::vector<Value> carried;
  for (int percent : {50, 20}) {
    Choices each = c.fork();
    if (!each.chance(percent))
      continue;
    // The loop multiplies the work by its iterations.
    scope.trips *= 2;
    Sizes shape = anyShape(each.fork());
    scope.trips /= 2;
    DType type = each.chance(35) ? anyType(each) : f32;
    double most = isWide(type) ? kAccumulated : 8;
    Value first = each.chance(40) ? tile(each.fork(), {shape, type, 1})
                                  : make(shape, type, 1, {}, [=] { return full(shapeOf(shape), 0, type); });
    first.levels.resize(shape.size());
    first = limit(each.fork(), first, std::min(most, kAssigned));
    carried.push_back(make(shape, type, most, std::vector(shape.size(), scope.level), [=] { return *first; }));
    carried.back().id = each.id();
    scope.variables.emplace_back(carried.back(), scope.level);
  }
  if (counting.chance(15))
    scope.counters.emplace_back(constant(counting.below(3)), scope.level);

  using Planner = void (Generator::*)(Choices, Choices);
  constexpr Planner planners[] = {&Generator::tiledLoop, &Generator::boundedLoop, &Generator::segmentLoop,
                                  &Generator::branch};
  if (c.always())
    (this->*planners[c.weighted({10, 4, 2, 3})])(own, body);
  else
    block(body);

  for (const Value &variable : carried) {
    Choices each = c.fork();
    if (!each.always())
      continue;
    Value last = combine({variable}, variable.type, variable.most, [=] { return *variable; });
    last = tileFrom(each.fork(), last, {last.shape, last.type, each.chance(40) ? 1 : 0});
    storeToNew(each.fork(), last);
  }
}

void Generator::nest(Choices c) {
  Choices outer = c.fork(), inner = c.fork(), body = c.fork();
  tiledLoopAround(outer, [&] { tiledLoopAround(inner, [&] { c.chance(50) ? control(body) : store(body); }); });
}

void Generator::tiledLoop(Choices c, Choices body) {
  tiledLoopAround(c, [&] { innerBlock(body); });
}

void Generator::tiledLoopAround(Choices c, const std::function<void()> &planBody) {
  auto [size, extent] = palette[c.below(std::ssize(palette))];
  if (c.chance(25)) {
    size = kUnit;
    extent = {2 + c.below(4), c.chance(60)};
  }
  Tiling tiling{{{}, scope.level + 1}, size.value, sized(extent.value, extent.named), std::nullopt, c.chance(12)};
  bool carries = std::ranges::count(scope.variables, scope.level, &std::pair<Value, int>::second) > 0;
  tiling.promised &= !carries;
  Steps inner = nested(ceil_div(extent.value, size.value), [&] {
    scope.tilings.push_back(tiling);
    scope.positions.push_back(tiling.at);
    if (tiling.promised) {
      scope.promisedLevel = scope.level;
      scope.variables.clear();
      scope.counters.clear();
    }
    planBody();
  });
  steps.emplace_back([=] {
    Index end = tiling.extent.named ? dim(tiling.extent.name()) : Index(tiling.extent.value);
    for (Index at : (tiling.promised ? parallel_loop : loop)(0, end, tiling.step, {}, Site::current())) {
      tiling.at.held->emplace(at);
      run(inner);
    }
  });
}

void Generator::boundedLoop(Choices c, Choices body) {
  constexpr int64_t mostTrips = 4;
  Position begin = offsetUpTo(c.fork(), 2), length = anyPosition(c.fork(), 1), step = constant(1);
  if (Choices own = c.fork(); own.chance(25))
    step = anyPosition(own, 0);
  Tiling tiling{{{}, scope.level + 1}, 1, {mostTrips + 2}};
  Steps inner = nested(mostTrips, [&] {
    scope.tilings.push_back(tiling);
    scope.positions.push_back(tiling.at);
    innerBlock(body);
  });
  steps.emplace_back([=] {
    for (Index at : loop(*begin, select(*length < 0, min(*begin, *length), *begin + min(*length, mostTrips)),
                         clamp(*step, 1, 2))) {
      tiling.at.held->emplace(at);
      run(inner);
    }
  });
}

void Generator::segmentLoop(Choices c, Choices body) {
  int64_t groups = c.between(2, 3), rows = palette[c.below(std::ssize(palette))].first.value, most = rows * 3 / 2;
  Size count = sized(groups, c.chance(60));
  Memory sizes = declare(c.fork(), Use::Read, {count}, c.chance(30) ? i64 : i32, -(most / 4), most);
  Tiling group{{{}, scope.level + 1}, 1, count};
  Position left{{}, scope.level + 2};
  Tiling part{{{}, scope.level + 2}, rows, sized(groups * rows, c.chance(60)), left};
  Steps inner = nested(2 * groups, [&] {
    ++scope.level;
    scope.tilings.insert(scope.tilings.end(), {group, part});
    scope.positions.insert(scope.positions.end(), {group.at, part.at});
    innerBlock(body);
  });
  steps.emplace_back([=] {
    for (auto [index, start, size] : segments(*sizes))
      for (Index at : loop(start, start + size, rows)) {
        group.at.held->emplace(index);
        part.at.held->emplace(at);
        left.held->emplace(start + size - at);
        run(inner);
      }
  });
}

void Generator::branch(Choices c, Choices body) {
  Position x = anyPosition(c.fork(), 1);
  int64_t kind = c.below(3);
  Steps then = nested(1, [&] { innerBlock(body); }), otherwise;
  if (Choices other = c.fork(); c.chance(50))
    otherwise = nested(1, [&] { innerBlock(other); });
  steps.emplace_back([=] {
    when(
        kind == 0   ? *x > 0
        : kind == 1 ? *x % 2
                    : *x < 3,
        [&] { run(then); }, otherwise.empty() ? std::function<void()>() : [&] { run(otherwise); });
  });
}

void Generator::innerBlock(Choices c) {
  Choices statements = c.fork();
  std::vector<Choices> updates;
  for (const auto &[variable, level] : scope.variables)
    if (Choices own = c.fork(); own.chance(level >= scope.level - 1 ? 85 : 30))
      updates.push_back(own);
  if (c.chance(updates.empty() ? 100 : 40))
    block(statements);
  for (const Choices &update : updates)
    assign(update);
}

void Generator::assign(Choices c) {
  Choices first = c.fork();
  if (!scope.counters.empty() && (scope.variables.empty() || c.chance(30))) {
    Position counter = scope.counters[c.below(std::ssize(scope.counters))].first, x = anyPosition(first, 1);
    bool grows = c.chance(60);
    steps.emplace_back([=] { *counter = grows ? *counter + clamp(*x, 0, 3) : clamp(*x - *counter, -4, 9); });
    return;
  }
  if (scope.variables.empty())
    return;
  std::vector<uint64_t> ids;
  for (const auto &[variable, level] : scope.variables)
    ids.push_back(variable.id);
  auto [variable, level] = scope.variables[c.among(ids)];
  Want want{variable.shape, variable.type, 2};
  fuel = std::max(fuel, 1);
  if (variable.most == kAccumulated && !c.chance(45)) {
    Value term =
        variable.rank() == 2 && c.chance(50) ? convert(product(c.fork(), first, want), want.type) : tile(first, want);
    term = steady(limit(c.fork(), term, kAdded / static_cast<double>(scope.trips)), level);
    if (!c.chance(25))
      return void(steps.emplace_back([=, variable = variable] { *variable += *term; }));
    Choices own = c.fork();
    Value sign = steady(limit(own, tile(own.fork(), {broadcastable(c.fork(), want.shape), want.type, 1}), 1), level);
    steps.emplace_back([=, variable = variable] { *variable = *variable * *sign + *term; });
    return;
  }
  Value old = combine({variable}, variable.type, variable.most, [variable = variable] { return *variable; });
  Value next = c.chance(25) ? tile(first, want) : tileFrom(first, old, want);
  next = steady(limit(c.fork(), next, std::min(variable.most, kAssigned)), level);
  steps.emplace_back([=, variable = variable] { *variable = *next; });
}

void Generator::hint(Choices c) {
  auto size = [&] { return c.pick({16, 0, 1, 8, 16, 32, 48, 64, 128}); };
  if (c.chance(50)) {
    std::array<int, 2> m{size(), size()}, k{size(), size()}, n{size(), size()};
    int parts = c.pick({0, 0, 2});
    steps.emplace_back([=] { set_cube_tile_shapes(m, k, n, parts); });
  }
  if (!c.chance(30)) {
    std::vector<int> shape{c.pick({2, 1, 4, 5, 16}), c.pick({2, 1, 4, 8, 24, 64})};
    steps.emplace_back([=] { set_vec_tile_shapes(shape); });
  }
}

} // namespace tile::random
