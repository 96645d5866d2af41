// The kinds of value that C++ adds. The comments are as in kinds.c.
#include <string>
#include <string_view>

#define TRACED __attribute__((noinline))
#define USE(value) (sink = (long)(value))
volatile long sink;

enum class Level : unsigned char { Low, High = 200 };
struct Tag {};
struct Named { const char *name = "base"; };
struct Counted { virtual ~Counted() {} int count = 3; };
struct Owner { int held; ~Owner() { USE(held); } };
struct Shared { int shared = 1; };

struct Widget : Counted, Named {
  static int all;
  Level level = Level::High;
  std::string title = "a title that is too long to be inside";
  int resize(int width, const int &height);
};

// -A Widget::resize@this->count,this->name,this->level,this->title,width,arg2,ret
// = this->count=3 this->name="base" this->level=High this->title="a title that is too long to be inside" width=4 arg2=5 ret=20
TRACED int Widget::resize(int width, const int &height) {
  USE(this);
  return width * height;
}

// -A strings
// = copy="a\u{0}b" reference="short" pointer="short" view="vie" ret="short!"
TRACED std::string strings(std::string copy, const std::string &reference, std::string *pointer, std::string_view view) {
  USE(&copy), USE(pointer), USE(view.data()), USE(view.size());
  return reference + "!";
}

// -A invisible
// = owner.held=6 after=7
TRACED void invisible(Tag, Owner owner, int after) { USE(owner.held), USE(after); }

// -A pack
// = arg0=8 arg1=9.5 ret=17.5
template <class... Types> TRACED auto pack(Types... values) { return (values + ...); }

// The constructor of a base takes a table of virtual tables before its own parameters.
// -A Middle::Middle@number
// = number=10
struct Middle : virtual Shared { TRACED Middle(int number) { USE(number); } };
struct Last : Middle { Last() : Middle(10 + sink * 0) {} };

int main() {
  Widget widget;
  std::string text = "short";
  static volatile int eight = 8;
  static volatile double more = 9.5;
  static auto *volatile packed = pack<int, double>;
  USE(widget.resize(4, 5));
  USE(strings({"a\0b", 3}, text, &text, {"view", 3}).size());
  invisible({}, {6}, 7);
  USE(packed(eight, more));
  Last last;
  USE(&last);
}
