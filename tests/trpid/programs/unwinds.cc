// Exceptions and longjmp pass through probed functions.
#include <csetjmp>
#include <cstdio>
#include <stdexcept>

static std::jmp_buf landing;

namespace game {
__attribute__((noinline)) void thrower(int n) {
  if (n % 2)
    throw std::runtime_error("odd");
}

__attribute__((noinline)) int catcher(int n) {
  try {
    thrower(n);
  } catch (const std::exception &error) {
    return error.what()[0];
  }
  return 0;
}

__attribute__((noinline)) void jumper(int n) {
  if (n % 2)
    std::longjmp(landing, 1);
}
} // namespace game

int main() {
  volatile int sum = 0;
  for (volatile int n = 0; n < 10; n = n + 1) {
    sum = sum + game::catcher(n);
    if (!setjmp(landing))
      game::jumper(n);
  }
  std::puts(sum == 5 * 'o' ? "ok" : "wrong");
}
