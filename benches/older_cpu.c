// Makes this process see an older x86-64 CPU, for peers that have no setting to hold them to one.
//
// Linux can make the CPUID instruction fault in a thread and in those that it starts. The handler
// then answers as the CPU does, less some features. A program that is executed sees them all again.

#define _GNU_SOURCE

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define BIT(number) (UINT32_C(1) << (number))

enum generation { SSE, AVX2, AVX512, AMX };
enum output { EAX, EBX, ECX, EDX };

// The bits are those of Intel's manual, volume 2A, under CPUID.
static const struct features {
    enum generation since;
    uint32_t leaf, subleaf;
    enum output output;
    uint32_t bits;
} FEATURES[] = {
    // FMA, AVX and F16C; AVX2.
    {AVX2, 1, 0, ECX, BIT(12) | BIT(28) | BIT(29)},
    {AVX2, 7, 0, EBX, BIT(5)},
    // F, DQ, IFMA, PF, ER, CD, BW and VL; VBMI, VBMI2, VNNI, BITALG and VPOPCNTDQ.
    {AVX512, 7, 0, EBX, BIT(16) | BIT(17) | BIT(21) | BIT(26) | BIT(27) | BIT(28) | BIT(30) | BIT(31)},
    {AVX512, 7, 0, ECX, BIT(1) | BIT(6) | BIT(11) | BIT(12) | BIT(14)},
    // VP2INTERSECT and FP16; AVX-VNNI and BF16; AVX-VNNI-INT8, NE-CONVERT, VNNI-INT16 and AVX10.
    {AVX512, 7, 0, EDX, BIT(8) | BIT(23)},
    {AVX512, 7, 1, EAX, BIT(4) | BIT(5)},
    {AVX512, 7, 1, EDX, BIT(4) | BIT(5) | BIT(10) | BIT(19)},
    // BF16, TILE and INT8; FP16.
    {AMX, 7, 0, EDX, BIT(22) | BIT(24) | BIT(25)},
    {AMX, 7, 1, EAX, BIT(21)},
};
static const unsigned char CPUID[] = {0x0f, 0xa2};

static enum generation newest;

static bool allow_cpuid(bool is_allowed) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, (long)is_allowed) == 0;
}

static void ask_the_cpu(uint32_t leaf, uint32_t subleaf, uint32_t answer[4]) {
    allow_cpuid(true);
    __cpuid_count(leaf, subleaf, answer[EAX], answer[EBX], answer[ECX], answer[EDX]);
    allow_cpuid(false);
    for (size_t index = 0; index < sizeof FEATURES / sizeof *FEATURES; index++) {
        const struct features *features = &FEATURES[index];
        // Leaf 1 has no subleaves, and its callers leave that register as it is.
        bool is_asked = features->leaf == leaf && (leaf == 1 || features->subleaf == subleaf);
        if (is_asked && features->since > newest) {
            answer[features->output] &= ~features->bits;
        }
    }
}

static void on_fault(int number, siginfo_t *cause, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const void *instruction = (const void *)registers[REG_RIP];
    if (cause->si_code != SI_KERNEL || memcmp(instruction, CPUID, sizeof CPUID) != 0) {
        // A real fault, which now repeats and ends the process.
        signal(number, SIG_DFL);
        return;
    }
    uint32_t answer[4];
    ask_the_cpu((uint32_t)registers[REG_RAX], (uint32_t)registers[REG_RCX], answer);
    registers[REG_RAX] = answer[EAX];
    registers[REG_RBX] = answer[EBX];
    registers[REG_RCX] = answer[ECX];
    registers[REG_RDX] = answer[EDX];
    registers[REG_RIP] += (greg_t)sizeof CPUID;
}

// Hides what is newer than a generation. Gives false if the CPU or the kernel cannot do so.
bool hide_features_after(enum generation generation) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    newest = generation;
    return allow_cpuid(true) && sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(false);
}
