#include "backends/open.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "backends/installation.hpp"
#include "backends/plugin.hpp"
#include "backends/worker/remote.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using worker::Connection;

// file.py:object or package.module:object. A lone file.py gets Python's message about the form.
bool is_python(const std::string& implementation) {
  std::error_code ignored;
  return implementation.ends_with(".py") ||
         (implementation.find(':') != std::string::npos && !fs::exists(implementation, ignored));
}

std::vector<std::string> python_command(const std::string& implementation) {
  // A build has the package in lib/python. A wheel has us inside the package.
  const fs::path beside = library_folder() / "python/mambacheck/_worker.py";
  const fs::path script =
      fs::exists(beside) ? beside : library_folder().parent_path() / "_worker.py";
  const char* python = std::getenv("MAMBACHECK_PYTHON");
  return {python != nullptr && *python != '\0' ? python : "python3", script, implementation};
}

std::unique_ptr<Backend> through_socket(std::string_view number) {
  const std::optional<int> socket = parse_number<int>(number);
  std::error_code ignored;
  if (!socket || !fs::is_socket(fmt::format("/proc/self/fd/{}", *socket), ignored))
    throw InputError("fd:{}: expected the number of an open socket", number);
  return worker::remote_backend([socket = *socket, used = false]() mutable {
    if (std::exchange(used, true)) throw InputError("it runs in the caller's process");
    return std::make_unique<Connection>(socket);
  });
}

}  // namespace

std::unique_ptr<Backend> open_backend(const std::string& implementation,
                                      const LaunchOptions& options) {
  if (implementation.starts_with("fd:")) return through_socket(implementation.substr(3));
  const bool python = is_python(implementation);
  if (python && options.in_process)
    throw InputError("--in-process is for plugins; to debug Python, call mambacheck.check()");
  if (options.in_process || std::ranges::count(kBuiltIn, implementation) > 0)
    return load_backend(implementation);
  const std::vector<std::string> command =
      python ? python_command(implementation)
             : std::vector<std::string>{library_folder() / "mambacheck-worker", implementation};
  return worker::remote_backend(
      [=] { return std::make_unique<Connection>(command, options.timeout); });
}

}  // namespace mambacheck
