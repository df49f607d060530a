// libFuzzer's entry points for the readers of users' files and workers' replies. The variable
// READER picks one. A reader may refuse its input as it says it does; any other exception is a bug.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "backends/execute.hpp"
#include "backends/worker/remote.hpp"
#include "core/choose.hpp"
#include "fuzz/corpus.hpp"
#include "golden/case_file.hpp"
#include "golden/formats/archive.hpp"
#include "golden/formats/npy.hpp"
#include "golden/manifest.hpp"
#include "properties/generate.hpp"
#include "reports/gate.hpp"
#include "reports/json.hpp"
#include "reports/markup.hpp"
#include "reports/merge.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

fs::path file_of(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  require(pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              ftruncate(file, std::ssize(bytes)) == 0,
          "cannot write the input");
  return fmt::format("/proc/self/fd/{}", file);
}

void as_a_case(Archive archive) {
  const CaseFile file = interpret(std::move(archive), {}, PrecisionFrom::declaration_or_inputs);
  for (const Sequence& sequence : file.problem.sequences())
    require(sequence.length() >= 0 && sequence.end <= file.problem.sizes.T, "a stray sequence");
}

void archive(std::string_view bytes) { as_a_case(read_archive(file_of(bytes))); }

void npy(std::string_view bytes) {
  const Tensor tensor = read_npy(file_of(bytes)).tensor;
  if (tensor.type() == DType::other) return;
  std::string plain = npy_header(tensor);
  plain.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  require(checksum({{"", read_npy(file_of(plain)).tensor}}) == checksum({{"", tensor}}),
          "an array does not survive being written");
}

// Its tensors are in the current folder. As they may overlap, any shape is within easy reach.
void manifest(std::string_view bytes) {
  for (const ManifestCase& listed : read_manifest(file_of(bytes)).cases)
    as_a_case(read_case(".", listed));
}

// Queues each message as a packet, so that one arrives on each turn. One that starts like a frame
// is sent as it is.
int socket_that_says(std::string_view messages, std::optional<worker::Channel>& far_end) {
  constexpr std::string_view kBetween = "<next>";
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "cannot make a socket");
  far_end.emplace(ends[1]);
  for (int turn = 0; turn < 16 && !messages.empty(); ++turn) {
    const std::string_view message = messages.substr(0, messages.find(kBetween));
    messages.remove_prefix(std::min(message.size() + kBetween.size(), messages.size()));
    const std::string packet =
        message.starts_with("mam")
            ? std::string(message)
            : worker::Writer().number(0x6b6361626d616d).text(message).bytes();
    require(send(ends[1], packet.data(), packet.size(), MSG_DONTWAIT) > 0, "cannot send");
  }
  shutdown(ends[1], SHUT_WR);
  return ends[0];
}

// A greeting, and the replies to a prefill and two steps. fuzz.py knows the case.
void replies(std::string_view bytes) {
  static const Case problem =
      generate(parse_recipe("mamba3/scan/step/bf16/T3,H2,G1,N2,P2,S1/typical/1"));
  std::optional<worker::Channel> far_end;
  try {
    const auto backend = worker::remote_backend(
        [&] { return std::make_unique<worker::Connection>(socket_that_says(bytes, far_end)); });
    const Tensors results = execute(*backend, problem, {{MC_PARALLEL, 1}, {MC_STEP, 2}}).results;
    for (const TensorSpec& spec : problem.layout()) {
      const auto found = results.find(spec.name);
      require(found == results.end() || found->second.shape() == spec.shape(), "a wrong shape");
    }
  } catch (const BackendFailure&) {
  } catch (const Declined&) {
  }
}

void report(std::string_view bytes) {
  Report read = parse_report(bytes);
  apply_known_failures(read);
  for (const auto render : {render_junit, render_markdown, render_html, render_summary})
    render(read);
  parse_report(render_json(read));
  if (read.shard) read = merge({{"a shard", read}}, "");
  compare_with_baseline(read, Report(read));
}

void known_failures(std::string_view bytes) {
  find_known(parse_known_failures(bytes), "reference/mamba3/scan/step/f32/T3/typical/1");
}

void corpus(std::string_view bytes) {
  for (const PlannedCase& planned : read_corpus(file_of(bytes))) {
    const std::string id = case_id(planned);
    require(case_id(parse_case(id)) == id, "a case id does not survive being written");
  }
}

struct Reader {
  std::string_view name;
  void (*read)(std::string_view);
};

constexpr auto kReaders = std::to_array<Reader>({{"safetensors", archive},
                                                 {"npy", npy},
                                                 {"npz", archive},
                                                 {"manifest", manifest},
                                                 {"worker", replies},
                                                 {"report", report},
                                                 {"known", known_failures},
                                                 {"corpus", corpus}});

}  // namespace
}  // namespace mambacheck

// The kernel ignores this limit, so it leaves AddressSanitizer alone, but the readers obey it.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const rlimit memory = {1 << 27, 1 << 27};
  return setrlimit(RLIMIT_RSS, &memory);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace mambacheck;
  static const char* name = std::getenv("READER");
  static const Reader& reader = choose("READER", name ? name : "", kReaders, &Reader::name);
  try {
    reader.read({data, size});
  } catch (const InputError&) {
  }
  return 0;
}
