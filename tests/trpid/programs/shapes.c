/* Functions that begin and end in every awkward way. Each is called ten times. */
#include "check.h"

#define FUNCTION(name, code)                                                   \
  long name(long, long (*)(long));                                             \
  __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name        \
          ":\n" code "\n.size " #name ", . - " #name)

long word = 7;
PROBED long twice(long n) { return 2 * n; }
long (*pointer)(long) = twice;

FUNCTION(only_ret, "ret");
FUNCTION(relative_load, "mov word(%rip), %rax; ret");
FUNCTION(relative_with_immediate, "cmpq $7, word(%rip); sete %al; movzbl %al, %eax; ret");
FUNCTION(only_jump, "jmp twice");
FUNCTION(jump_by_register, "jmp *%rsi");
FUNCTION(jump_by_memory, "jmp *pointer(%rip)");
FUNCTION(direct_call, "call twice; inc %rax; ret");
FUNCTION(call_by_register, "call *%rsi; inc %rax; ret");
FUNCTION(call_by_memory, "call *pointer(%rip); inc %rax; ret");
FUNCTION(passes_on_stack, "push %rsi; call call_by_stack; pop %rsi; ret");
FUNCTION(call_by_stack, "call *8(%rsp); inc %rax; ret");
FUNCTION(conditional_tail, "test $1, %dil; jnz twice; mov $-1, %rax; rep ret");
FUNCTION(loop_at_entry, "1: dec %rdi; jns 1b; mov %rdi, %rax; ret");
/* The data would be returns, and the constant has them too. */
FUNCTION(data_inside, "mov 1f(%rip), %eax; jmp 2f; 1: .long 0xc3c3c3c3;"
                      "2: xor $0xc3c3c3c3, %eax; ret");
FUNCTION(table_inside, "and $1, %edi; lea 1f(%rip), %rdx; movslq (%rdx,%rdi,4), %rax;"
                       "add %rdx, %rax; jmp *%rax;"
                       "1: .long 2f - 1b, 3f - 1b; 4: .long 0xc3c3c3c3;"
                       "2: movzbl 4b(%rip), %eax; ret; 3: mov $1, %eax; ret");
FUNCTION(data_after_call, "call 1f; .byte 0xc3; 1: pop %rax; movzbl (%rax), %eax; ret");

PROBED long switches(long n) {
  switch (n) {
  case 0: return word;
  case 1: return twice(n);
  case 2: return word * 3;
  case 3: return pointer(n);
  case 4: return word - 9;
  case 5: return word << 4;
  default: return 0;
  }
}

PROBED long computed_goto(long n) {
  static void *const places[] = {&&even, &&odd};
  goto *places[n & 1];
even:
  return word;
odd:
  return twice(n) + 1;
}

__attribute__((cold)) PROBED long rarely(long n) { return n + word; }

PROBED long has_cold_part(long n) {
  if (n == 3)
    return rarely(n) * rarely(word) + n;
  return n;
}

int main(void) {
  static const long cases[10] = {7, 2, 21, 6, -2, 112};
  for (long n = 0; n < 10; n++) {
    only_ret(n, twice);
    CHECK(relative_load(n, twice) == 7 && relative_with_immediate(n, twice) == 1);
    CHECK(only_jump(n, twice) == 2 * n && jump_by_register(n, twice) == 2 * n);
    CHECK(jump_by_memory(n, twice) == 2 * n && direct_call(n, twice) == 2 * n + 1);
    CHECK(call_by_register(n, twice) == 2 * n + 1 && call_by_memory(n, twice) == 2 * n + 1);
    CHECK(passes_on_stack(n, twice) == 2 * n + 1);
    CHECK(conditional_tail(n, twice) == (n & 1 ? 2 * n : -1));
    CHECK(loop_at_entry(n, twice) == -1 && data_inside(n, twice) == 0);
    CHECK(table_inside(n, twice) == (n & 1 ? 1 : 0xc3) && data_after_call(n, twice) == 0xc3);
    CHECK(switches(n) == cases[n] && computed_goto(n) == (n & 1 ? 2 * n + 1 : 7));
    CHECK(has_cold_part(n) == (n == 3 ? 143 : n));
  }
  puts("ok");
}
