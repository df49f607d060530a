/* The example plugin, misbehaving as a process or fussy about sizes. The variable QUIRK says how.
 */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define mambacheck_backend example_backend
#include "examples/plugin/plugin.c"  // NOLINT(bugprone-suspicious-include)
#undef mambacheck_backend

enum { kSocket = 3 };

static int quirk(const char* name) { return getenv("QUIRK") && !strcmp(getenv("QUIRK"), name); }

static void hang(void) {
  printf("hanging as %d\n", getpid());
  signal(SIGINT, SIG_IGN);
  signal(SIGTERM, SIG_IGN);
  for (;;) pause();
}

static void forge(const int64_t* words, size_t count) {
  if (write(kSocket, words, count * sizeof *words) > 0) hang();
}

static mc_status fussy(void* context, const mc_call* call, mc_traits* traits, mc_message* why) {
  if (quirk("crashes_when_asked")) abort();
  const mc_status status = supports(context, call, traits, why);
  if (status != MC_OK || !quirk("fixed_sizes")) return status;
  const int64_t* size = find(call, "x")->shape;
  if (size[1] % 64 == 0 && size[3] == 64 && find(call, "B")->shape[3] == 128) return MC_OK;
  snprintf(why->text, sizeof why->text, "N 128, P 64, and whole chunks");
  return MC_UNSUPPORTED;
}

static mc_status unruly(void* context, const mc_call* call, mc_message* why) {
  const int64_t magic = 0x6b6361626d616d, f32 = 0x323346;
  const int odd = find(call, "x")->shape[1] == 7;
  if (quirk("prints")) puts("chatter");
  if (quirk("always_hangs") || (odd && quirk("hangs"))) hang();
  if (quirk("always_crashes") || (odd && quirk("crashes"))) raise(SIGSEGV);
  if (odd && quirk("exits")) exit(0);
  if (odd && quirk("closes")) close(kSocket), hang();
  if (odd && quirk("leaves_a_child"))
    fork() == 0 ? (close(1), close(2), sleep(3), _exit(0)) : abort();
  if (odd && quirk("scribbles")) forge((int64_t[]){1, 2, 3}, 3);
  if (odd && quirk("forges_a_status")) forge((int64_t[]){magic, 8, 99}, 3);
  if (odd && quirk("forges_a_length")) forge((int64_t[]){magic, INT64_MAX, 0}, 3);
  if (odd && quirk("forges_a_type")) forge((int64_t[]){magic, 48, 0, 0, 1, 0, 8, f32}, 8);
  return run(context, call, why);
}

MC_EXPORT const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  if (quirk("crashes_when_loaded")) raise(SIGSEGV);
  static mc_backend backend;
  backend = *example_backend(host_abi_version, why);
  backend.supports = fussy;
  backend.run = unruly;
  return &backend;
}
