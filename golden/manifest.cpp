#include "golden/manifest.hpp"

#include <sha2.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/atomic_file.hpp"
#include "core/input_file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "golden/case_file.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::uint64_t kMaxManifestBytes = 100'000'000;
constexpr const char* kGenerator = "mambacheck";

// To JSON Schema, 4.0 is an integer too.
bool is_size(const Json& value) {
  if (!value.is_number_float()) return value.is_number_unsigned() && value.get<Index>() >= 0;
  const auto number = value.get<double>();
  return number >= 0 && number < 0x1p53 && number == std::floor(number);
}
bool is_text(const Json& value) { return value.is_string(); }
bool is_object(const Json& value) { return value.is_object(); }
bool is_texts(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), is_text);
}
bool is_objects(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), is_object);
}
bool is_shape(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), is_size);
}
bool is_text_map(const Json& value) {
  return value.is_object() && std::all_of(value.begin(), value.end(), is_text);
}

const Json& field(const Json& object, const char* key, bool (*is_valid)(const Json&),
                  std::string_view expected) {
  const auto found = object.find(key);
  if (found == object.end()) throw InputError("'{}' is missing; expected {}", key, expected);
  if (!is_valid(*found)) throw InputError("'{}' must be {}", key, expected);
  return *found;
}

template <class Value>
std::optional<Value> optional_field(const Json& object, const char* key,
                                    bool (*is_valid)(const Json&), std::string_view expected) {
  if (!object.contains(key)) return {};
  return field(object, key, is_valid, expected).get<Value>();
}

std::string text_field(const Json& object, const char* key) {
  return field(object, key, is_text, "a string").get<std::string>();
}

Metadata text_map(const Json& object, const char* key) {
  return optional_field<Metadata>(object, key, is_text_map, "an object of strings")
      .value_or(Metadata());
}

void check_relative(const std::string& name) {
  const fs::path path(name);
  if (name.empty() || name.find_first_of(std::string_view("\\\0", 2)) != std::string::npos ||
      path.is_absolute() || std::count(path.begin(), path.end(), "..") > 0) {
    throw InputError("the name '{}' must be a path below the manifest's folder, with / and no ..",
                     printable(name));
  }
}

ManifestTensor parse_tensor(const std::string& name, const Json& entry) {
  using Texts = std::vector<std::string>;
  const std::string dtype = text_field(entry, "dtype");
  ManifestTensor tensor{
      name,
      optional_field<std::string>(entry, "role", is_text, "a string").value_or(""),
      dtype_named(dtype),
      field(entry, "shape", is_shape, "a list of non-negative integers").get<Shape>(),
      optional_field<Texts>(entry, "axes", is_texts, "a list of strings").value_or(Texts()),
      entry.contains("modulo_2pi") && entry["modulo_2pi"] == true,
      text_field(entry, "file"),
      optional_field<Index>(entry, "offset", is_size, "a non-negative integer")};
  if (tensor.type == DType::other)
    throw InputError("'dtype' is '{}'; expected F64, F32, F16, BF16, I32 or I64", dtype);
  checked_bytes(tensor.type, tensor.shape);
  check_relative(tensor.file);
  return tensor;
}

ManifestCase parse_case(const std::string& name, const Json& entry, bool ours) {
  check_relative(name);
  if (name.find('/') != std::string::npos || name.starts_with('.'))
    throw InputError("the name of a case must have no /, and no dot in front");
  ManifestCase listed{
      name,
      text_map(entry, "metadata"),
      {},
      text_map(entry, "sha256"),
      optional_field<std::set<std::string>>(entry, "catches", is_texts, "a list of strings")};
  for (const auto& item : field(entry, "tensors", is_object, "an object").items()) {
    listed.tensors.push_back(blaming(fmt::format("tensor '{}'", item.key()),
                                     [&] { return parse_tensor(item.key(), item.value()); }));
    const std::string& file = listed.tensors.back().file;
    if (ours && !listed.sha256.contains(file))
      throw InputError("'sha256' lacks the file '{}'", file);
  }
  for (const auto& item : listed.sha256) check_relative(item.first);
  return listed;
}

Json parse_json(const std::string& text) {
  require_tame_json(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("it is not JSON in UTF-8:{}", what.substr(what.find(']') + 1));
  }
}

Json to_json(const ManifestTensor& tensor) {
  Json entry = {{"role", tensor.role},   {"dtype", std::string(info(tensor.type).name)},
                {"shape", tensor.shape}, {"axes", tensor.axes},
                {"file", tensor.file},   {"offset", tensor.offset.value_or(0)}};
  if (tensor.angle) entry["modulo_2pi"] = true;
  return entry;
}

// With a line for each tensor, which is easier to read than a line for each number.
std::string to_text(const ManifestCase& listed) {
  std::string text = fmt::format("    {{\n      \"name\": {},\n      \"metadata\": {},\n",
                                 Json(listed.name).dump(), Json(listed.metadata).dump());
  if (listed.catches) text += fmt::format("      \"catches\": {},\n", Json(*listed.catches).dump());
  const auto member = [](const std::string& key, const Json& value) {
    return fmt::format("        {}: {}", Json(key).dump(), value.dump());
  };
  std::vector<std::string> tensors, hashes;
  tensors.reserve(listed.tensors.size());
  for (const ManifestTensor& tensor : listed.tensors)
    tensors.push_back(member(tensor.name, to_json(tensor)));
  for (const auto& [file, hash] : listed.sha256) hashes.push_back(member(file, hash));
  return text +
         fmt::format(
             "      \"tensors\": {{\n{}\n      }},\n      \"sha256\": {{\n{}\n      }}\n    }}",
             join(tensors, ",\n"), join(hashes, ",\n"));
}

Tensor read_tensor(const fs::path& path, const ManifestTensor& listed) {
  InputFile file(path);
  const std::uint64_t offset = listed.offset.value_or(0),
                      needed = checked_bytes(listed.type, listed.shape);
  if (listed.offset ? offset + needed > file.size() : needed != file.size()) {
    throw InputError("it has {} bytes; tensor '{}', {} {}, needs {} from byte {}", file.size(),
                     listed.name, info(listed.type).name, to_string(listed.shape), needed, offset);
  }
  Tensor tensor(listed.type, listed.shape);
  file.seek(offset);
  file.read(tensor.bytes());
  return tensor;
}

}  // namespace

Manifest read_manifest(const fs::path& path) {
  InputFile file(path);
  if (file.size() > kMaxManifestBytes)
    throw InputError("it has {} bytes; the limit is {}", file.size(), kMaxManifestBytes);
  const Json all = parse_json(file.start(file.size()));
  const auto version = field(all, "format_version", is_size, "a whole number").get<Index>();
  if (version < 1 || version > kFormatVersion) {
    throw InputError("its format_version is {}; this mambacheck reads up to {}", version,
                     kFormatVersion);
  }
  Manifest manifest{all.contains("generator") && all["generator"] == kGenerator, {}};
  std::set<std::string> names;
  for (const Json& entry : field(all, "cases", is_objects, "a list of objects")) {
    const std::string name = blaming("a case", [&] { return text_field(entry, "name"); });
    if (!names.insert(name).second) throw InputError("the case '{}' is there twice", name);
    manifest.cases.push_back(blaming(fmt::format("case '{}'", printable(name)),
                                     [&] { return parse_case(name, entry, manifest.ours); }));
  }
  if (manifest.cases.empty()) throw InputError("it lists no case");
  return manifest;
}

void write_manifest(const fs::path& path, const Manifest& manifest) {
  std::vector<std::string> cases(manifest.cases.size());
  std::ranges::transform(manifest.cases, cases.begin(), to_text);
  const std::string text = fmt::format(
      "{{\n  \"format_version\": {},\n  \"generator\": \"{}\",\n  \"cases\": [\n{}\n  ]\n}}\n",
      kFormatVersion, kGenerator, join(cases, ",\n"));
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

Archive read_case(const fs::path& folder, const ManifestCase& listed) {
  for (const auto& item : listed.sha256) {
    blaming(item.first, [&] {
      std::string expected = item.second;
      std::ranges::transform(expected, expected.begin(),
                             [](unsigned char c) { return std::tolower(c); });
      if (sha256_of(file_in(folder, item.first)) != expected)
        throw InputError("its SHA-256 is not the manifest's; it was changed, or damaged");
    });
  }
  double bytes = 0;  // tensors may overlap, so the files' sizes do not limit this
  for (const ManifestTensor& tensor : listed.tensors)
    bytes += checked_bytes(tensor.type, tensor.shape);
  require_memory(bytes, "reading it");
  Archive archive{{}, listed.metadata};
  for (const ManifestTensor& tensor : listed.tensors) {
    archive.tensors.emplace(tensor.name, blaming(tensor.file, [&] {
                              return read_tensor(file_in(folder, tensor.file), tensor);
                            }));
  }
  return archive;
}

fs::path file_in(const fs::path& folder, const std::string& name) {
  check_relative(name);
  std::error_code error;
  const fs::path root = fs::canonical(folder), path = fs::weakly_canonical(root / name, error);
  if (error) throw InputError("{}", error.message());
  if (std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first != root.end())
    throw InputError("it is a link that leads out of the manifest's folder");
  return path;
}

std::string sha256_of(const fs::path& file) {
  const InputFile regular(file);  // the library would wait for ever on a pipe
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digest = {};
  if (SHA256File(file.c_str(), digest.data()) == nullptr)
    throw InputError("{}", std::strerror(errno));
  return digest.data();
}

}  // namespace mambacheck
