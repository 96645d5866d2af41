// KEEP makes a function stay a function, under its own name.
#if __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noinline, noclone))
#endif

// After a call, this keeps it from being a tail call.
#define NOT_LAST __asm__ volatile("")

// TAIL return f(x), in a function marked OPTIMISED, is a tail call at any level.
// For MIPS, clang has no way to insist.
#if __clang__ && __mips__
#define OPTIMISED
#define TAIL
#elif __clang__
#define OPTIMISED
#define TAIL __attribute__((musttail))
#else
#define OPTIMISED __attribute__((optimize("O2")))
#define TAIL
#endif

// An emulator is slow, and its one queue fills many times over with fewer events.
#if __mips__
#define MANY(n) ((n) / 10)
#else
#define MANY(n) (n)
#endif
