// flags: -std=c++20 -pthread
// calls: Both::value()=2 Local::~Local()=2 shapes::twice(int)=3 produced=3
// unwinds:
// Adjusting thunks, thread-local destructors and C++20 coroutines all work, and
// names are demangled.
#include <coroutine>
#include <thread>

#include "case.h"

volatile int sum;

struct Left { virtual int left() { return 1; } int a = 1; };
struct Right { virtual int value() = 0; int b = 2; };
struct Both : Left, Right { int value() override; };
KEEP int Both::value() { return a + b + sum; }

struct Local { int n = 5; KEEP ~Local() { sum = sum + n; } };
thread_local Local local;

namespace shapes { KEEP int twice(int n) { NOT_LAST; return 2 * n; } }
extern "C" KEEP void produced(int n) { sum = sum + n; }

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
};

Task count()
{
    for (int i = 1; i <= 3; i++) {
        produced(shapes::twice(i));
        co_await std::suspend_always{};
    }
}

int main()
{
    Both both;
    Right *volatile right = &both;
    Both *volatile whole = &both;
    if (right->value() != 3 || whole->value() != 3)
        return 1;
    std::thread([] { local.n = 7; }).join();
    Task task = count();
    while (!task.handle.done())
        task.handle.resume();
    task.handle.destroy();
    return sum != 19 || local.n != 5;
}
