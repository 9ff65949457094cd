#include "frontend/estimates/Json.h"

#include "io/Json.h"

namespace tilec {
namespace {

void writeEstimate(JsonWriter &json, const tile::Estimate &estimate) {
  auto numbers = [&](const char *key, const std::map<std::string, double> &values) {
    json.attributeObject(key, [&] {
      for (const auto &[name, value] : values)
        json.number(name, value);
    });
  };
  json.text("op", estimate.op);
  json.text("profile", estimate.profile);
  json.text("schedule", estimate.schedule);
  json.number("time_us", estimate.time_us);
  json.text("source", estimate.source);
  json.text("bound", estimate.bound);
  numbers("limits_us", estimate.limits_us);
  numbers("operations", estimate.operations);
  numbers("bytes", estimate.bytes);
  json.attribute("launches", estimate.launches);
  json.attributeArray("notes", [&] {
    for (const std::string &note : estimate.notes)
      json.value(llvm::json::fixUTF8(note));
  });
}

/// A list with an object for each item, whose fields `write` gives.
void writeObjects(JsonWriter &json, const char *key, const auto &items, const auto &write) {
  json.attributeArray(key, [&] {
    for (const auto &item : items)
      json.object([&] { write(item); });
  });
}

void writeShapes(JsonWriter &json, const tile::Shapes &shapes) {
  auto writeType = [&](tile::DType type, const std::vector<int64_t> &shape) {
    json.text("type", name_of(type));
    json.attribute("shape", llvm::json::Array(shape));
  };
  writeObjects(json, "outputs", shapes.outputs, [&](const tile::Argument &output) {
    const auto &array = std::get<tile::Array>(output.value);
    json.text("name", output.name);
    writeType(array.dtype(), array.shape());
  });
  writeObjects(json, "intermediates", shapes.intermediates, [&](const tile::Intermediate &each) {
    json.text("op", each.op);
    json.text("location", each.location);
    writeType(each.type, each.shape);
  });
}

} // namespace

std::string jsonOfEstimates(const tile::Estimate &total, std::span<const tile::Estimate> steps) {
  return jsonObject([&](JsonWriter &json) {
    writeEstimate(json, total);
    if (steps.size() > 1)
      writeObjects(json, "steps", steps, [&](const tile::Estimate &step) { writeEstimate(json, step); });
  });
}

std::string jsonOfShapes(const std::vector<std::pair<std::string, tile::Shapes>> &steps) {
  return jsonObject([&](JsonWriter &json) {
    writeObjects(json, "steps", steps, [&](const auto &step) {
      json.text("op", step.first);
      writeShapes(json, step.second);
    });
  });
}

std::string
jsonOfFields(const std::vector<std::pair<std::string, std::variant<std::string, double, int64_t>>> &fields) {
  return jsonObject([&](JsonWriter &json) {
    for (const auto &[key, value] : fields) {
      if (const auto *text = std::get_if<std::string>(&value))
        json.text(key, *text);
      else if (const auto *real = std::get_if<double>(&value))
        json.number(key, *real);
      else
        json.attribute(key, std::get<int64_t>(value));
    }
  });
}

} // namespace tilec

std::string tile::Estimate::json() const { return tilec::jsonOfEstimates(*this, {}); }
