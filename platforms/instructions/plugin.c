/* A qemu plugin that counts the instructions of the guest's first thread. The count is in the file
   that INSTRUCTION_COUNT names, where the guest can read it. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Debian 12 has no package with the header of this interface. */
struct block;
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);
int qemu_plugin_version = INTERFACE;

static uint64_t *count;

static void on_run(unsigned thread, void *instructions) {
    if (thread == 0) *count += (uintptr_t)instructions;
}

static void on_translation(uint64_t id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    int file = open(getenv("INSTRUCTION_COUNT"), O_RDWR);
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return count == MAP_FAILED;
}
