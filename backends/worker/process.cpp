#include "backends/worker/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "backends/worker/message.hpp"
#include "core/error.hpp"

namespace mambacheck::worker {
namespace {

// Between fork() and exec() in a process with threads, so it must not allocate or lock.
[[noreturn]] void become(char* const* command, int socket, pid_t parent, int complaints) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core = {0, 0};  // there could be one for each case
  setrlimit(RLIMIT_CORE, &no_core);
  // Either may now have a number that is about to be reused.
  complaints = fcntl(complaints, F_DUPFD_CLOEXEC, kWorkerDescriptor + 1);
  socket = fcntl(socket, F_DUPFD_CLOEXEC, kWorkerDescriptor + 1);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  dup2(socket, kWorkerDescriptor);
  execvp(command[0], command);
  const int error = errno;
  _exit(write(complaints, &error, sizeof error) > 0 ? 1 : 2);
}

std::string describe(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  if (signal == SIGKILL) return "was killed with SIGKILL, perhaps for want of memory";
  const char* name = sigabbrev_np(signal);
  return fmt::format("crashed with SIG{} ({})", name != nullptr ? name : "RT", strsignal(signal));
}

}  // namespace

Process::Process(const std::vector<std::string>& command, int socket) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  std::signal(SIGCHLD, SIG_DFL);  // if it was inherited as ignored, there is no status to wait for
  std::array<int, 2> complaints = {-1, -1};
  const pid_t parent = getpid();
  id_ = pipe2(complaints.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (id_ == 0) become(arguments.data(), socket, parent, complaints[1]);
  int error = id_ < 0 ? errno : 0;
  close(complaints[1]);
  if (id_ > 0 && read(complaints[0], &error, sizeof error) > 0) waitpid(id_, nullptr, 0);
  close(complaints[0]);
  if (error != 0) throw InputError("cannot start {}: {}", command[0], std::strerror(error));
}

Process::~Process() {
  if (fate_) return;
  kill(id_, SIGKILL);
  // One that is stuck in a driver may never end.
  constexpr double kPatience = 5;
  fate(kPatience);
}

std::optional<std::string> Process::fate(double seconds) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + duration<double>(seconds);
  while (!fate_) {
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) == id_) {
      fate_ = describe(status);
    } else if (steady_clock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(200us);
    }
  }
  return fate_;
}

}  // namespace mambacheck::worker
