#include "golden/sources.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "golden/formats/archive.hpp"
#include "golden/set_writer.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

Source plain(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  const fs::path name = !fs::is_directory(path) ? path.stem()
                        : whole.has_filename()  ? whole.filename()
                                                : whole.parent_path().filename();
  return {path.string(), name.string(), [path] { return read_archive(path); }};
}

void add_set(const fs::path& path, std::vector<Source>& sources) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  for (const ManifestCase& listed :
       blaming(path.string(), [&] { return read_manifest(path); }).cases) {
    sources.push_back({(folder / listed.name).string(), listed.name,
                       [folder, listed] { return read_case(folder, listed); }});
  }
}

void add_folder(const fs::path& folder, std::vector<Source>& sources) {
  if (fs::exists(folder / kManifestName)) return add_set(folder / kManifestName, sources);
  if (fs::exists(folder / kDraftFolder)) {
    throw InputError(
        "{}: `golden write` has not finished here, so this set is not whole; run it again, or "
        "remove {}",
        folder.string(), kDraftFolder);
  }
  std::vector<fs::path> entries(fs::directory_iterator(folder), {});
  std::ranges::sort(entries);
  if (!files_with(folder, ".npy").empty()) sources.push_back(plain(folder));
  for (const fs::path& path : entries) {
    if (path.filename().string().starts_with('.')) continue;
    if (fs::is_directory(path)) {
      if (!fs::is_symlink(path)) add_folder(path, sources);
    } else if (path.extension() == ".safetensors" || path.extension() == ".npz") {
      sources.push_back(plain(path));
    }
  }
}

}  // namespace

std::vector<Source> sources_in(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const fs::path path : arguments) {
    const std::size_t before = sources.size();
    if (fs::is_directory(path)) {
      add_folder(path, sources);
    } else if (path.extension() == ".json") {
      add_set(path, sources);
    } else {
      sources.push_back(plain(path));
    }
    if (sources.size() == before) {
      throw InputError("{}: this folder has no .safetensors, .npz or .npy file, and no {}",
                       path.string(), kManifestName);
    }
  }
  return sources;
}

}  // namespace mambacheck
