#include "cli/report_files.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "reports/gate.hpp"
#include "reports/json.hpp"
#include "reports/markup.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestReport = 512 << 20, kLargestList = 1 << 20;

struct Format {
  const char* flag;
  std::string ReportOptions::*file;
  std::string_view mark;  // near the start of such a report
  std::string (*render)(const Report&);
};

constexpr std::array<Format, 4> kFormats = {
    {{"--json", &ReportOptions::json, "\"mambacheck-report\"", render_json},
     {"--junit", &ReportOptions::junit, kJunitStart, render_junit},
     {"--markdown", &ReportOptions::markdown, kMarkdownStart, render_markdown},
     {"--html", &ReportOptions::html, kHtmlStart, render_html}}};

// It may be a pipe, whose size is not known.
std::string read_text(const fs::path& path, std::size_t most) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::string part(1 << 16, '\0');
  while (file.read(part.data(), std::ssize(part)).gcount() > 0) {
    text.append(part, 0, file.gcount());
    if (text.size() > most) throw InputError("it is larger than {} MiB", most >> 20);
  }
  if (!file.eof()) throw InputError("cannot read: {}", std::strerror(errno));
  return text;
}

void require_replaceable(const fs::path& path, const Format& format) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return;
  if (!fs::is_regular_file(path)) throw InputError("expected the name of a regular file");
  std::string start(80, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  const bool ours = format.mark.starts_with('<') ? start.starts_with(format.mark)
                                                 : start.find(format.mark) != std::string::npos;
  if (fs::file_size(path) > 0 && !ours)
    throw InputError("this file is no earlier report from {}, so it is not replaced", format.flag);
}

}  // namespace

Report read_report(const std::string& path) {
  return blaming(path, [&] { return parse_report(read_text(path, kLargestReport)); });
}

std::vector<KnownFailure> read_known_failures(const std::string& path) {
  return blaming(path, [&] { return parse_known_failures(read_text(path, kLargestList)); });
}

bool writes_reports(const ReportOptions& options) {
  return std::ranges::any_of(kFormats,
                             [&](const Format& format) { return !(options.*format.file).empty(); });
}

void require_writable(const ReportOptions& options) {
  std::set<fs::path> taken;
  const auto take = [&](const std::string& file) {
    if (file.empty()) return true;
    std::error_code nameless;  // as a pipe is
    const fs::path path = fs::weakly_canonical(fs::absolute(file), nameless);
    return nameless || taken.insert(path).second;
  };
  take(options.baseline);
  take(options.known_failures);
  for (const std::string& file : options.stored) take(file);
  for (const Format& format : kFormats) {
    const std::string& file = options.*format.file;
    if (file.empty()) continue;
    blaming(file, [&] {
      if (!take(file)) throw InputError("{} needs a file of its own", format.flag);
      require_replaceable(file, format);
      std::error_code ignored;  // the trial says what is wrong
      fs::create_directories(fs::path(file).parent_path(), ignored);
      const AtomicFile trial(file);
    });
  }
}

void write_reports(const ReportOptions& options, const Report& report) {
  if (!writes_reports(options)) return;
  // Bytes that are not UTF-8 became U+FFFD in the JSON, and must in the other formats too.
  const std::string json = render_json(report);
  std::optional<Report> mended;
  if (json.find("\xef\xbf\xbd") != std::string::npos) mended = parse_report(json);
  for (const Format& format : kFormats) {
    const std::string& path = options.*format.file;
    if (path.empty()) continue;
    const std::string text =
        format.render == render_json ? json : format.render(mended ? *mended : report);
    blaming(path, [&] {
      require_replaceable(path, format);  // again, as the run may have taken hours
      AtomicFile file(path);
      file.write(std::as_bytes(std::span(text)));
      file.commit();
    });
  }
}

}  // namespace mambacheck
