// Profiles as files.
#include "cost/Profiles.h"

#include "core/Files.h"
#include "core/Fork.h"
#include "core/Text.h"
#include "io/Json.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <fmt/core.h>

#include <filesystem>

namespace tile {
namespace {

namespace json = llvm::json;

constexpr int64_t kFormat = 1;

/// The text of each file in profiles/.
constexpr std::array kBuiltIn{
#include "Profiles.inc"
};

/// Empty if the user has no home.
std::string userFolder() {
  if (const char *chosen = std::getenv("TILE_PROFILE_DIR"); chosen && *chosen)
    return chosen;
  llvm::SmallString<128> path;
  return llvm::sys::path::user_config_directory(path) ? std::string(path) + "/tile/profiles" : "";
}

const json::Object &objectOf(const json::Value *value, const std::string &what, std::vector<std::string> fields = {}) {
  const json::Object *object = value ? value->getAsObject() : nullptr;
  if (!object)
    throw Error(what + " must be an object");
  for (const auto &[name, member] : *object)
    if (!fields.empty() && !llvm::is_contained(fields, name.str()))
      throw Error(fmt::format("{} has no field '{}'{}", what, name.str(), core::suggestion(name.str(), fields)));
  return *object;
}

std::string textOf(const json::Object &object, const char *field, const std::string &what) {
  std::optional<llvm::StringRef> text = object.getString(field);
  if (!text || text->empty())
    throw Error(fmt::format("{} needs the text '{}'", what, field));
  return text->str();
}

Figures figuresOf(const json::Value *value) {
  Figures figures;
  for (const auto &[name, member] : objectOf(value, "'figures'")) {
    std::string what = fmt::format("the figure '{}'", name.str());
    const json::Object &figure = objectOf(&member, what, {"value", "kind", "source"});
    std::string kind = textOf(figure, "kind", what);
    std::optional<double> number = figure.getNumber("value");
    if (!number || (kind != "measured" && kind != "datasheet"))
      throw Error(what + " needs the number 'value', and a 'kind' of \"measured\" or \"datasheet\"");
    figures[name.str()] = {*number, kind == "measured" ? Figure::Kind::measured : Figure::Kind::datasheet,
                           textOf(figure, "source", what)};
  }
  return figures;
}

Profile parse(std::string_view text) {
  llvm::Expected<json::Value> value = json::parse(core::bracketDepthOf(text) < 32 ? text : "null");
  if (!value)
    throw Error("it is not JSON: " + llvm::toString(value.takeError()));
  int64_t format = objectOf(&*value, "a profile").getInteger("format").value_or(0);
  if (format != kFormat)
    throw Error(format > kFormat
                    ? fmt::format("it has format {}, and this Tile reads formats up to {}", format, kFormat)
                    : fmt::format("it needs \"format\": {}", kFormat));
  const json::Object &object = objectOf(&*value, "a profile", {"format", "name", "chip", "target", "figures", "links"});
  Profile profile{textOf(object, "name", "a profile"), textOf(object, "chip", "a profile"),
                  textOf(object, "target", "a profile"), figuresOf(object.get("figures"))};
  const json::Array none, *links = object.get("links") ? object.getArray("links") : &none;
  if (!links)
    throw Error("'links' must be a list");
  for (const json::Value &member : *links) {
    const json::Object &link = objectOf(&member, "a link", {"ranks", "full_mesh", "figures"});
    if (link.get("full_mesh") && !link.getBoolean("full_mesh"))
      throw Error("'full_mesh' must be true or false");
    profile.links.push_back({static_cast<int>(std::clamp<int64_t>(link.getInteger("ranks").value_or(0), 0, INT32_MAX)),
                             link.getBoolean("full_mesh").value_or(false), figuresOf(link.get("figures"))});
  }
  const cost::Rates checked(profile);
  return profile;
}

Profile readFile(const std::string &path) {
  std::string text = core::readText(path);
  try {
    return parse(text);
  } catch (const Error &error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
}

const std::vector<Profile> &builtIn() {
  core::ForkDelay delay;
  static const auto texts = llvm::map_range(kBuiltIn, parse);
  static const std::vector<Profile> profiles(texts.begin(), texts.end());
  return profiles;
}

void writeFigures(tilec::JsonWriter &json, const Figures &figures) {
  json.attributeObject("figures", [&] {
    for (const auto &[name, figure] : figures)
      json.attributeObject(llvm::json::fixUTF8(name), [&] {
        json.number("value", figure.value);
        json.text("kind", figure.kind == Figure::Kind::measured ? "measured" : "datasheet");
        json.text("source", figure.source);
      });
  });
}

} // namespace

std::vector<Profile> Profile::all() {
  std::set<std::string> paths;
  std::error_code absent;
  for (const auto &entry : std::filesystem::directory_iterator(userFolder(), absent))
    if (core::hasExtension(entry.path().native(), ".json"))
      paths.insert(entry.path().string());
  std::vector<Profile> profiles;
  auto isKnown = [&](const Profile &profile) { return std::ranges::count(profiles, profile.name, &Profile::name) > 0; };
  for (const std::string &path : paths) {
    Profile profile = readFile(path);
    if (isKnown(profile))
      throw Error(fmt::format("{}: another file in that folder also has the profile '{}'", path, profile.name));
    profiles.push_back(std::move(profile));
  }
  for (const Profile &profile : builtIn())
    if (!isKnown(profile))
      profiles.push_back(profile);
  return profiles;
}

Profile Profile::load(const std::string &name_or_path) {
  if (core::hasExtension(name_or_path, ".json"))
    return readFile(name_or_path);
  std::vector<std::string> names;
  for (Profile &profile : all()) {
    if (profile.name == name_or_path)
      return profile;
    names.push_back(profile.name);
  }
  throw Error(fmt::format("there is no profile '{}'{}; the profiles are {}", name_or_path,
                          core::suggestion(name_or_path, names), llvm::join(names, ", ")));
}

Profile Profile::of(Device device) {
  for (Profile &profile : all())
    if (profile.chip == device.description() && profile.target == device.target())
      return profile;
  throw Error(fmt::format("there is no profile of {} ({}); `tilec devices --calibrate` measures one, and `tilec "
                          "devices --profiles` lists the others",
                          device.name(), device.description()));
}

std::string Profile::json() const {
  auto write = [&](tilec::JsonWriter &json) {
    json.attribute("format", kFormat);
    json.text("name", name);
    json.text("chip", chip);
    json.text("target", target);
    writeFigures(json, figures);
    json.attributeArray("links", [&] {
      for (const Link &link : links)
        json.object([&] {
          json.attribute("ranks", link.ranks);
          json.attribute("full_mesh", link.full_mesh);
          writeFigures(json, link.figures);
        });
    });
  };
  return tilec::jsonObject(write, /*indent=*/2) + "\n";
}

std::string Profile::save(std::string path) const {
  std::string text = json();
  parse(text); // What is saved can be read.
  if (path.empty()) {
    if (userFolder().empty())
      throw Error("there is no folder for profiles; set TILE_PROFILE_DIR");
    std::error_code reportedBelow;
    std::filesystem::create_directories(userFolder(), reportedBelow);
    path = fmt::format("{}/{}.json", userFolder(), core::identifierOf(name));
  }
  core::replaceFile(path, [&](std::ostream &stream) { stream << text; });
  return path;
}

} // namespace tile

const tile::cost::Rates *tilec::builtInRates(std::string_view profile) {
  tile::core::ForkDelay delay;
  static const auto rates = [] {
    std::map<std::string, tile::cost::Rates, std::less<>> byName;
    for (const tile::Profile &each : tile::builtIn())
      byName.emplace(each.name, each);
    return byName;
  }();
  auto found = rates.find(profile);
  return found == rates.end() ? nullptr : &found->second;
}
