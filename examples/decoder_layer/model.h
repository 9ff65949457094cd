// The shape of a small mixture-of-experts model, its data, and how each of its parts is quantised.
#pragma once

#include <tile/tile.h>

#include <map>

constexpr int batch = 6, hidden = 128, heads = 4, kv_heads = 2, head_size = 32;
constexpr int page_size = 16, pages_per_sequence = 3;
constexpr int experts = 4, experts_per_token = 2, expert_size = 64;
/// What one unit of an FP8 cache stands for.
constexpr float kv_scale = 0.125;
/// The second level of scale in NVFP4.
constexpr float global_scale = 1.0F / 256;

/// FP8 and int8 have a scale for each row, and NVFP4 one for each 16 elements. Attention takes bf16 or FP8.
enum class Format : std::uint8_t { bf16, fp8, int8, nvfp4 };

/// The parts are attention, q_proj, k_proj, v_proj, o_proj, gate_up and down.
struct Quantization {
  Format fallback;
  /// By "part" for every layer, or by "layer.part" for one.
  std::map<std::string, Format> choices;

  Format of(int layer, const std::string &part) const {
    for (const std::string &key : {std::to_string(layer) + "." + part, part})
      if (auto found = choices.find(key); found != choices.end())
        return found->second;
    return fallback;
  }
};

/// In f32, by name: the linear parts, then input_norm, post_norm and router.
using Weights = std::map<std::string, tile::Array>;

/// One new token for each sequence, at `positions`, which makes its length 1 more.
struct Step {
  tile::Array x, residual, positions, lengths, page_table, cos, sin;
};

struct Cache {
  tile::Array keys, values;
};

struct Result {
  tile::Array attention, residual, out;
};
