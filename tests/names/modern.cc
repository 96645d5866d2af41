// Functions whose symbols use what C++17 and C++20 added to the mangling. Each one in `app` is called.
#include <concepts>
#include <string>
#include <type_traits>
#include <utility>

namespace app {
template <std::integral T> T twice(T x) { return 2 * x; }
template <class T> requires(sizeof(T) > 1) && requires(T t) { t + 1; } T clause(T x) { return x; }
template <class T> T trailing(T x) requires std::signed_integral<T> { return x; }
int abbreviated(std::convertible_to<long> auto... x) { return (0 + ... + x); }
template <auto N> int constant() { return N; }
struct Point { int x, y; };
template <Point P> int object() { return P.y; }
int nothrow() noexcept { return 0; }
int takes(int (*f)() noexcept) { return f(); }
template <class T, std::enable_if_t<(sizeof(T) < 9) && !std::is_void<T>::value, int> = 0> T sfinae(T x) { return x; }
template <class... T> auto fold(T... x) -> decltype((x * ...)) { return (x * ...); }
template <class T> auto returns_pointer(T) -> int (*)() noexcept { return nothrow; }
template <class T> std::string render(T t) { return std::to_string(t); }
template <class T> struct Box {
    template <std::integral U> Box(U) {}
    template <std::integral U> operator U() const { return 0; }
    template <std::integral U> bool operator<(U) const & { return false; }
};
}

int main() {
    using namespace app;
    int a = 1, b = 2;
    std::swap(a, b);
    Box<char> box(1);
    auto generic = []<std::integral T>(T x, auto &&...) { return x; };
    return twice(0) + clause(0) + trailing(0) + abbreviated(0, 0L) + constant<0>() + object<Point{1, 0}>() +
           takes(returns_pointer(1)) + sfinae(0) + fold(0, 1) + render(1).empty() + int(box) + (box < 1) + generic(0, 'a');
}
