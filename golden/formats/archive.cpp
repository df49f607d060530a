#include "golden/formats/archive.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <memory>

#include "core/input_file.hpp"
#include "core/limits.hpp"
#include "golden/formats/npy.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kBestDeflateRatio = 1032;
constexpr std::size_t kMostBytesARead = 1 << 30;

// Minizip 1.1, as in Debian 12, ignores the 64-bit sizes and offsets that Python writes from here
// on, and gives the placeholder of their 32-bit fields.
constexpr std::uint64_t kZip64Bytes = 1U << 31, kZip64Placeholder = 0xffffffff;

[[noreturn]] void refuse_zip64() {
  throw InputError(
      "this build's minizip cannot read an .npz that holds over 2 GiB; save a safetensors file, or "
      "a "
      "folder with NAME.npy for each tensor");
}

// The file is an argument of the line, so that no name can break its quoting.
[[noreturn]] void refuse_pickle(std::string_view kind, std::string_view program,
                                std::string_view converted) {
  throw InputError(
      "it is {}, and loading a pickle can run any code, so it is not read. If it holds a dict of "
      "tensors, and you trust it, convert it with: python -c \"{}\" FILE {}",
      kind, program, converted);
}

// Recent releases load the format from before PyTorch 1.6 only without weights_only.
[[noreturn]] void refuse_torch(bool old_format) {
  refuse_pickle(
      "a pickle from torch.save",
      fmt::format("import sys, torch; from safetensors.torch import save_file; "
                  "t = torch.load(sys.argv[1], map_location='cpu', weights_only={}); "
                  "save_file({{k: v.detach().contiguous().clone() for k, v in t.items() if "
                  "torch.is_tensor(v)}}, sys.argv[2])",
                  old_format ? "False" : "True"),
      "case.safetensors");
}

[[noreturn]] void refuse_numpy(std::string_view loaded) {
  refuse_pickle("a pickle",
                fmt::format("import sys, numpy; t = numpy.load(sys.argv[1], allow_pickle=True); "
                            "numpy.savez(sys.argv[2], **{})",
                            loaded),
                "case.npz");
}

void add(Archive& archive, const std::string& name, NpyArray array) {
  const bool is_new = array.text ? archive.metadata.emplace(name, *array.text).second
                                 : archive.tensors.emplace(name, std::move(array.tensor)).second;
  if (!is_new) throw InputError("it is there twice");
}

class Zip {
 public:
  explicit Zip(const fs::path& path) : file_(unzOpen64(path.c_str()), unzClose) {
    if (!file_) throw InputError("not a whole zip archive; is the file cut short?");
  }

  // Moves to the first member, or the next. False after the last.
  bool next() {
    const int status = std::exchange(started_, true) ? unzGoToNextFile(file_.get())
                                                     : unzGoToFirstFile(file_.get());
    if (status == UNZ_END_OF_LIST_OF_FILE) return false;
    require(status == UNZ_OK && describe(nullptr, 0));
    if (member_.uncompressed_size == kZip64Placeholder) refuse_zip64();
    name_.resize(member_.size_filename);
    require(describe(name_.data(), name_.size()));
    return true;
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t inflated_bytes() const { return member_.uncompressed_size; }

  NpyArray read_array(std::uint64_t zip_bytes) {
    if (member_.compression_method != 0 && member_.compression_method != Z_DEFLATED)
      throw InputError("it is not compressed with deflate, as numpy.savez_compressed does it");
    require(member_.uncompressed_size / kBestDeflateRatio <= zip_bytes);
    const bool opened = unzOpenCurrentFile(file_.get()) == UNZ_OK;
    if (!opened && zip_bytes >= kZip64Bytes) refuse_zip64();
    require(opened);
    NpyArray array =
        read_npy([&](std::span<std::byte> to) { read(to); }, member_.uncompressed_size);
    require(unzCloseCurrentFile(file_.get()) == UNZ_OK);  // which checks the CRC
    return array;
  }

 private:
  static void require(bool sound) {
    if (!sound) throw InputError("the zip archive is damaged");
  }

  bool describe(char* name, std::size_t size) {
    return unzGetCurrentFileInfo64(file_.get(), &member_, name, size, nullptr, 0, nullptr, 0) ==
           UNZ_OK;
  }

  void read(std::span<std::byte> to) {
    while (!to.empty()) {
      const int count =
          unzReadCurrentFile(file_.get(), to.data(), std::min(to.size(), kMostBytesARead));
      require(count > 0);
      to = to.subspan(count);
    }
  }

  std::unique_ptr<void, int (*)(unzFile)> file_;
  bool started_ = false;
  unz_file_info64 member_ = {};
  std::string name_;
};

Archive read_npz(const fs::path& path, std::uint64_t bytes) {
  double inflated = 0;
  for (Zip zip(path); zip.next();) {
    if (zip.name().ends_with("/data.pkl")) refuse_torch(false);
    if (zip.name().ends_with(".npy")) inflated += zip.inflated_bytes();
  }
  require_memory(inflated, "unpacking it");

  Archive archive;
  bool pickled = false;
  for (Zip zip(path); zip.next();) {
    if (!zip.name().ends_with(".npy")) continue;
    const std::string name = zip.name().substr(0, zip.name().size() - 4);
    blaming(fmt::format("tensor '{}'", name), [&] {
      NpyArray array = zip.read_array(bytes);
      pickled = pickled || array.pickled;
      add(archive, name, std::move(array));
    });
  }
  // From numpy.savez(file, tensors), where **tensors was meant.
  if (pickled && archive.tensors.size() == 1) refuse_numpy("t[t.files[0]].item()");
  if (archive.tensors.empty()) throw InputError("this zip archive has no .npy array");
  return archive;
}

Archive read_npy_folder(const fs::path& folder) {
  const std::vector<fs::path> files = files_with(folder, ".npy");
  double bytes = 0;
  for (const fs::path& file : files)
    bytes += blaming(file.filename().string(), [&] { return InputFile(file).size(); });
  require_memory(bytes, "reading it");

  Archive archive;
  for (const fs::path& file : files) {
    blaming(file.filename().string(), [&] {
      NpyArray array = read_npy(file);
      if (array.pickled && files.size() == 1) refuse_numpy("t.item()");
      add(archive, file.stem().string(), std::move(array));
    });
  }
  return archive;
}

}  // namespace

Archive read_archive(const fs::path& path) {
  if (fs::is_directory(path)) return read_npy_folder(path);
  InputFile file(path);
  const std::string start = file.start(9);
  // A safetensors file starts with a length, whose low bytes may be anything.
  if (start.ends_with(std::string_view("\0\0\0\0{", 5))) return read_safetensors(path);
  if (start.starts_with("PK\3\4")) return read_npz(path, file.size());
  if (start.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) refuse_torch(true);
  if (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) refuse_numpy("t");
  if (start.starts_with(kNpyMagic)) {
    if (read_npy(path).pickled) refuse_numpy("t.item()");
    throw InputError("a .npy file is one tensor; give a folder with NAME.npy for each, or an .npz");
  }
  return read_safetensors(path);
}

std::vector<fs::path> files_with(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() == extension && !entry.is_directory() &&
        !path.filename().string().starts_with('.'))
      files.push_back(path);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace mambacheck
