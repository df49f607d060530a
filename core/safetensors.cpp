#include "core/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/atomic_file.hpp"
#include "core/input_file.hpp"
#include "core/limits.hpp"

namespace mambacheck {
namespace {

using nlohmann::json;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the limit of the format's own library
constexpr const char* kMetadataKey = "__metadata__";

struct Entry {
  std::string name;
  DType type;
  Shape shape;
  Index begin, end;
};

Shape sizes_in(const json& entry, const char* key) {
  const auto is_size = [](const json& value) {
    return value.is_number_unsigned() && value.get<Index>() >= 0;
  };
  const auto found = entry.find(key);
  if (found == entry.end() || !found->is_array() ||
      !std::all_of(found->begin(), found->end(), is_size)) {
    throw InputError("'{}' must be a list of non-negative integers", key);
  }
  return found->get<Shape>();
}

Entry parse_entry(const std::string& name, const json& entry, Index data_bytes) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) throw InputError("'dtype' must be a string");
  const DType type = dtype_named(dtype->get<std::string>());
  const Shape shape = sizes_in(entry, "shape");
  const Shape offsets = sizes_in(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw InputError("'data_offsets' must be a start and an end");
  }
  if (offsets[1] > data_bytes) {
    throw InputError(
        "it ends at byte {} of the data, but only {} are there; is the file cut short?", offsets[1],
        data_bytes);
  }
  const Index needed = checked_bytes(type, shape);
  if (type != DType::other && needed != offsets[1] - offsets[0]) {
    throw InputError("it has {} bytes; expected {} for {} {}", offsets[1] - offsets[0], needed,
                     info(type).name, to_string(shape));
  }
  return {name, type, shape, offsets[0], offsets[1]};
}

Metadata parse_metadata(const json& object) {
  Metadata metadata;
  if (object.is_null()) return metadata;
  if (!object.is_object()) throw InputError("the metadata must be an object");
  for (const auto& item : object.items()) {
    if (!item.value().is_string()) throw InputError("metadata '{}' must be a string", item.key());
    metadata.emplace(item.key(), item.value().get<std::string>());
  }
  return metadata;
}

}  // namespace

Archive read_safetensors(const std::filesystem::path& path) {
  InputFile file(path);
  const std::uint64_t file_bytes = file.size();
  std::uint64_t header_bytes = 0;
  if (file_bytes < sizeof header_bytes) {
    throw InputError("not a safetensors file: it has only {} bytes", file_bytes);
  }
  file.read(std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > std::min(kMaxHeaderBytes, file_bytes - sizeof header_bytes)) {
    throw InputError(
        "not a safetensors file, or cut short: it claims a header of {} bytes, in a file of {} "
        "(the limit is {})",
        header_bytes, file_bytes, kMaxHeaderBytes);
  }
  std::string text(header_bytes, ' ');
  file.read(std::as_writable_bytes(std::span(text)));
  blaming("its header", [&] { require_tame_json(text); });
  const json header = json::parse(text, nullptr, false);
  if (!header.is_object()) throw InputError("not a safetensors file: its header is no JSON object");

  Archive archive;
  std::vector<Entry> entries;
  const Index data_start = sizeof header_bytes + header_bytes;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      archive.metadata = parse_metadata(item.value());
      continue;
    }
    entries.push_back(blaming(fmt::format("tensor '{}'", item.key()), [&] {
      return parse_entry(item.key(), item.value(), static_cast<Index>(file_bytes) - data_start);
    }));
  }

  double bytes = 0;
  for (const Entry& entry : entries) bytes += checked_bytes(entry.type, entry.shape);
  require_memory(bytes, "reading it");
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  Index used = 0;
  for (const Entry& entry : entries) {
    if (entry.begin < used) throw InputError("tensor '{}' overlaps another", entry.name);
    used = entry.end;
    Tensor tensor(entry.type, entry.shape);
    file.seek(data_start + entry.begin);
    file.read(tensor.bytes());
    archive.tensors.emplace(entry.name, std::move(tensor));
  }
  return archive;
}

std::map<std::string, Index> write_safetensors(const std::filesystem::path& path,
                                               const Archive& archive) {
  // Widest first, so that every tensor is aligned to its element size.
  std::vector<const Tensors::value_type*> order;
  order.reserve(archive.tensors.size());
  for (const auto& item : archive.tensors) order.push_back(&item);
  std::ranges::stable_sort(order, std::greater{},
                           [](const auto* item) { return info(item->second.type()).bytes; });

  json header = json::object();
  for (const auto& [key, value] : archive.metadata) header[kMetadataKey][key] = value;
  std::size_t offset = 0;
  for (const auto* item : order) {
    const Tensor& tensor = item->second;
    header[item->first] = {{"dtype", std::string(info(tensor.type()).name)},
                           {"shape", tensor.shape()},
                           {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t header_bytes = text.size();

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&header_bytes, 1)));
  file.write(std::as_bytes(std::span(text)));
  std::map<std::string, Index> starts;
  Index at = sizeof header_bytes + header_bytes;
  for (const auto* item : order) {
    file.write(item->second.bytes());
    starts[item->first] = at;
    at += std::ssize(item->second.bytes());
  }
  file.commit();
  return starts;
}

}  // namespace mambacheck
