/* A plugin for qemu-user 7.2. It prints the instructions run so far whenever the guest calls
   getsid(), which nothing but guest.py does. Debian ships no header for this API. */

#include <inttypes.h>
#include <stdio.h>

enum { AARCH64_GETSID = 156, NO_REGISTERS = 0 };

struct block;
typedef uint64_t plugin;

size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct block *));
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin, void (*)(plugin, unsigned, int64_t, int64_t));

int qemu_plugin_version = 1;

static uint64_t total;

static void on_run(unsigned cpu, void *length) { total += (uintptr_t)length; }

static void on_translation(plugin id, struct block *block) {
  void *length = (void *)qemu_plugin_tb_n_insns(block);
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, NO_REGISTERS, length);
}

static void on_system_call(plugin id, unsigned cpu, int64_t number, int64_t result) {
  if (number == AARCH64_GETSID) dprintf(1, "total %" PRIu64 "\n", total);
}

int qemu_plugin_install(plugin id) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call);
  return 0;
}
