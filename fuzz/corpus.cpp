#include "fuzz/corpus.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/atomic_file.hpp"
#include "core/hash.hpp"
#include "core/input_file.hpp"
#include "core/limits.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kCorpusVersion = 1;
constexpr std::uintmax_t kMaxFileBytes = 16 << 20;

std::vector<PlannedCase> parse(std::string_view text) {
  require_tame_json(text);
  try {
    const Json corpus = Json::parse(text);
    if (const Json& version = corpus.at("format_version"); version != kCorpusVersion) {
      throw InputError("its format_version is not {}, which this mambacheck reads", kCorpusVersion);
    }
    std::vector<PlannedCase> cases;
    for (const Json& saved : corpus.at("cases").get_ref<const Json::array_t&>())
      cases.push_back(parse_case(saved.at("id").get<std::string>()));
    return cases;
  } catch (const Json::exception& error) {
    throw InputError(
        R"(expected saved cases, as in {{"format_version": 1, "cases": [{{"id": ...}}]}}: {})",
        error.what());
  }
}

std::vector<PlannedCase> read_file(const fs::path& path) {
  return blaming(path.string(), [&] {
    InputFile file(path);
    if (file.size() > kMaxFileBytes)
      throw InputError("it is too large for saved cases; the limit is 16 MiB");
    return parse(file.start(file.size()));
  });
}

}  // namespace

std::vector<PlannedCase> built_in_corpus() {
  return parse(
#include "corpus.json.inc"
  );
}

std::vector<PlannedCase> read_corpus(const fs::path& path) {
  if (!fs::is_directory(path)) return read_file(path);
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (entry.path().extension() == ".json" && !hidden) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  std::vector<PlannedCase> cases;
  for (const fs::path& file : files) std::ranges::copy(read_file(file), std::back_inserter(cases));
  return cases;
}

fs::path save_to_corpus(const fs::path& folder, const CaseRecord& failure,
                        const std::string& implementation) {
  fs::path path =
      folder / fmt::format("{}-{:016x}.json", failure.property, combine(0, failure.id()));
  if (fs::exists(path)) return path;
  const Json saved = {{"id", failure.id()}, {"note", "failed by " + implementation}};
  const Json corpus = {{"format_version", kCorpusVersion}, {"cases", Json::array({saved})}};
  const std::string text = corpus.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  blaming(path.string(), [&] {
    std::error_code ignored;  // the file then says what is wrong
    fs::create_directories(folder, ignored);
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(text)));
    file.commit();
  });
  return path;
}

}  // namespace mambacheck
