#include "layer.h"

#include <tile/kernels.h>

using namespace tile;

namespace {

const Kernel narrow("narrow", [] {
  Tensor x = input("x", f32);
  assemble(cast(x, bf16), output("q", bf16, x.shape()));
});

const Kernel quantize_rows("quantize_rows", [] {
  const DType type = option("dtype", f8e4m3);
  Tensor x = input("x", f32), q = output("q", type, x.shape());
  Shape rows = x.shape();
  rows.pop_back();
  Tile top = reduce_max(abs(x), -1), scale = where(top == 0, 1, top / (type == i8 ? 127 : 448));
  assemble(cast(x / scale, type), q);
  assemble(squeeze(scale, -1), output("scales", f32, rows));
});

const Kernel append("append", [] {
  Tensor x = input("x", f32, {"B", "H", "D"}), cache = inout("cache", any, {"pages", "page", "H", "D"});
  Tensor positions = input("positions", i32, {"B"}), page_table = input("page_table", i32, {"B", "P"});
  // No two sequences share a page.
  for (Index b : parallel_loop(0, dim("B"))) {
    Index position = read_index(positions, {b}), page = read_index(page_table, {b, position / dim("page")});
    Tile token = x[{b, all, all}];
    cache[{page, position % dim("page"), all, all}] =
        cast(cache.dtype() == bf16 ? token : token / kv_scale, cache.dtype());
  }
});

/// Gives each of a token's choices a slot, so that the slots of each expert are consecutive.
const Kernel sort_choices("sort_choices", [] {
  Tensor chosen = input("experts", i32, {"T", "k"}), list = reshape(chosen, {-1});
  Tensor slots = output("slots", i32, chosen.shape()), sizes = output("group_sizes", i32, {experts});
  Tile keys = list * list.dim(0) + iota(list.shape(), 0);
  assemble(reduce_sum(keys < unsqueeze(keys, 1), 1), reshape(slots, {-1, 1}));
  assemble(reduce_sum(list == iota({experts, 1}, 0), 1), reshape(sizes, {experts, 1}));
});

const Kernel dispatch("dispatch", [] {
  Tensor x = input("x", f32, {"T", "D"}), slots = input("slots", i32, {"T", experts_per_token});
  Tensor out = output("out", f32, {dim("T") * experts_per_token, "D"});
  for (int choice = 0; choice < experts_per_token; ++choice)
    scatter(x, slots[{all, choice}], 0, {0, 0}, out);
});

const Kernel combine("combine", [] {
  Tensor slots = input("slots", i32, {"T", experts_per_token}), weights = input("weights", f32, slots.shape());
  Tensor y = input("y", f32, {dim("T") * experts_per_token, "D"});
  Tile sum = full({}, 0, f32);
  for (int choice = 0; choice < experts_per_token; ++choice)
    sum += gather(y, slots[{all, choice}], 0) * weights[{all, choice}];
  assemble(sum, output("out", f32, {"T", "D"}));
});

/// Launches a kernel on new outputs, and gives them in their order of declaration.
std::vector<Array> call(const Kernel &kernel, Arguments arguments) {
  std::vector<Array> results;
  for (const Argument &output : kernel.outputs_for(arguments)) {
    results.push_back(std::get<Array>(output.value));
    arguments.push_back(output);
  }
  kernel(arguments);
  return results;
}

Array constant(Device device, float value) {
  Array array(device, f32, {1});
  array.copy_from(std::vector{value});
  return array;
}

} // namespace

Layer::Layer(int index, const Quantization &quantization, const Weights &weights) : weights_(weights) {
  Device device = weights.at("router").device();
  weights_.emplace("global_scale", constant(device, global_scale));
  weights_.emplace("alpha", constant(device, global_scale * global_scale));
  weights_.emplace("kv_scale", constant(device, kv_scale));
  for (const char *part : {"q_proj", "k_proj", "v_proj", "o_proj", "gate_up", "down"})
    linear_.emplace(part, quantize(weights.at(part), quantization.of(index, part)));
}

Layer::Quantized Layer::quantize(const Array &x, Format format) const {
  if (format == Format::bf16)
    return {format, call(narrow, {{"x", x}})[0], std::nullopt};
  std::vector<Array> parts =
      format == Format::nvfp4 ? call(kernels::quantize_nvfp4, {{"x", x}, {"global_scale", weights_.at("global_scale")}})
                              : call(quantize_rows, {{"x", x}, {"dtype", format == Format::int8 ? i8 : f8e4m3}});
  return {format, parts[0], parts[1]};
}

Array Layer::project(const Kernel &kernel, const std::string &part, const Array &x, Arguments arguments) const {
  const Quantized &w = linear_.at(part), activations = quantize(x, w.format);
  arguments.insert(arguments.end(), {{"x", activations.values}, {"w", w.values}, {"out_dtype", f32}});
  if (w.scales)
    arguments.insert(arguments.end(), {{"x_scale", *activations.scales}, {"w_scale", *w.scales}});
  if (w.format == Format::nvfp4)
    arguments.emplace_back("alpha", weights_.at("alpha"));
  return call(kernel, arguments)[0];
}

Array Layer::attend(const Array &x, const Step &step, const Cache &cache) const {
  auto by_head = [&](const char *part) {
    Array flat = project(kernels::quant_linear, part, x);
    return flat.as_strided({batch, flat.shape()[1] / head_size, head_size}, {flat.shape()[1], head_size, 1});
  };
  auto rotate = [&](const Array &vectors, DType type) {
    return call(
        kernels::rotary_embedding,
        {{"x", vectors}, {"cos", step.cos}, {"sin", step.sin}, {"positions", step.positions}, {"out_dtype", type}})[0];
  };
  for (auto [token, into] : {std::pair(rotate(by_head("k_proj"), f32), cache.keys), {by_head("v_proj"), cache.values}})
    append({{"x", token}, {"cache", into}, {"positions", step.positions}, {"page_table", step.page_table}});

  Arguments arguments{{"q", rotate(by_head("q_proj"), bf16)}, {"k_cache", cache.keys},   {"v_cache", cache.values},
                      {"page_table", step.page_table},        {"lengths", step.lengths}, {"out_dtype", f32}};
  if (cache.keys.dtype() != bf16)
    arguments.emplace_back("kv_scale", weights_.at("kv_scale"));
  return call(kernels::paged_attention, arguments)[0].as_strided({batch, hidden}, {hidden, 1});
}

Array Layer::mix_experts(const Array &x) const {
  Array logits = call(kernels::matmul, {{"a", x}, {"b", weights_.at("router")}, {"b_trans", true}})[0];
  std::vector<Array> routing = call(kernels::top_k_router, {{"logits", logits}, {"k", experts_per_token}});
  std::vector<Array> order = call(sort_choices, {{"experts", routing[1]}});
  Array sorted = call(dispatch, {{"x", x}, {"slots", order[0]}})[0];
  Array inner = project(kernels::grouped_matmul, "gate_up", sorted, {{"group_sizes", order[1]}, {"swiglu", true}});
  Array y = project(kernels::grouped_matmul, "down", inner, {{"group_sizes", order[1]}});
  return call(combine, {{"y", y}, {"slots", order[0]}, {"weights", routing[0]}})[0];
}

Result Layer::operator()(const Step &step, const Cache &cache) const {
  auto add_and_norm = [&](const Array &x, const Array &residual, const char *weight) {
    return call(kernels::add_rms_norm2, {{"x", x}, {"residual", residual}, {"weight", weights_.at(weight)}});
  };
  std::vector<Array> first = add_and_norm(step.x, step.residual, "input_norm");
  Array attention = attend(first[0], step, cache);
  std::vector<Array> second = add_and_norm(project(kernels::quant_linear, "o_proj", attention), first[1], "post_norm");
  return {attention, second[1], mix_experts(second[0])};
}
