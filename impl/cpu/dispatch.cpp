// The library's entry point: picks an instruction set, and loads the module that was built for it.
#include <dlfcn.h>
#include <mambacheck/abi.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "common/bind.hpp"

namespace mambacheck::impl::cpu {
namespace {

// What this CPU can run, from the narrowest to the widest.
std::vector<std::string> available_isas() {
  std::vector<std::string> isas = {"portable"};
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx2) isas.emplace_back("avx2");
  if (avx2 && avx512) isas.emplace_back("avx512");
#endif
  return isas;
}

std::string choose_isa() {
  const std::vector<std::string> isas = available_isas();
  const char* forced = std::getenv("MAMBACHECK_CPU_ISA");
  if (forced == nullptr || *forced == '\0') return isas.back();
  std::string choices;
  for (const std::string& isa : isas) {
    if (isa == forced) return isa;
    choices += (choices.empty() ? "" : ", ") + isa;
  }
  throw Refusal(MC_UNSUPPORTED, "MAMBACHECK_CPU_ISA is '" + std::string(forced) +
                                    "', but this CPU can run only: " + choices);
}

// With its last slash. Under a sanitizer, dlopen() would not expand $ORIGIN to it.
std::string own_directory() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&own_directory), &info) == 0) return "";
  const std::string path = info.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

decltype(&mambacheck_backend) load_module(const std::string& isa) {
  const std::string path = own_directory() + "libmambacheck_cpu_" + isa + ".so";
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "mambacheck_backend") : nullptr;
  if (entry == nullptr) {
    throw Refusal(MC_FAILED, "cannot load the CPU kernels: " + std::string(dlerror()));
  }
  return reinterpret_cast<decltype(&mambacheck_backend)>(entry);
}

}  // namespace
}  // namespace mambacheck::impl::cpu

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  using namespace mambacheck::impl;
  const mc_backend* backend = nullptr;
  guarded(why, [&] { backend = cpu::load_module(cpu::choose_isa())(host_abi_version, why); });
  return backend;
}
