#include "fiber.hpp"

#ifndef __x86_64__
#error "the emulator runs only on x86-64"
#endif

// Saves and restores the registers that a call must preserve.
asm(R"(
    .pushsection .text
    .globl switch_fiber
    .hidden switch_fiber
    .type switch_fiber, @function
switch_fiber:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

emulator::Fiber emulator::make_fiber(std::span<std::byte> stack, void (*entry)()) {
    constexpr int SAVED_REGISTERS = 6;
    auto* top = reinterpret_cast<void**>(stack.data() + stack.size());
    // A null return address ends backtraces, and leaves the stack aligned as a call does.
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    return top - 2 - SAVED_REGISTERS;
}
