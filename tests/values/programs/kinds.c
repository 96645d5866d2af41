/* Every kind of value in C. A comment `-A` has a request, and `=` what the call then shows. */
#include <stdbool.h>
#include <stddef.h>

#define TRACED __attribute__((noinline))
#define USE(value) (sink = (long)(value))
volatile long sink;

enum mode { READING, WRITING = 4, BROKEN = -2 };
struct flags { unsigned ready : 1; int level : 5; enum mode mode : 4; unsigned long long wide : 27; };
struct object { int type; void *ptr; };
struct client {
  long id;
  struct object **argv;
  char name[4];
  union { short port; struct { signed char low, high; }; };
  struct flags flags;
  int grid[2][3];
  struct client *next;
};
typedef const struct client *handle;
struct point { int x; float y; double z; };
struct big { long a, b, c; };
/* Only kinds_other.c defines it. */
struct secret;
struct secret *make_secret(void);

// -A integers
// = a=-5 b=65535 c=-70000 yes=true ret=-1
TRACED int integers(signed char a, unsigned short b, long c, bool yes) {
  USE(a), USE(b), USE(c), USE(yes);
  return a + 4;
}

// -A names
// = known=BROKEN unknown=3 text="a\"b" none=NULL ret="b"
TRACED const char *names(enum mode known, enum mode unknown, const char *text, char *none) {
  USE(known), USE(unknown), USE(none);
  return text + 2;
}

// -A paths@c->argv[1]->ptr/s,c->name,c->next->name,c->port,c->grid[1][2],c->next->next->id,ret->id
// = c->argv[1]->ptr="key" c->name="full" c->next->name="ab" c->port=257 c->grid[1][2]=6 c->next->next->id=? ret->id=8
TRACED handle paths(handle c) {
  USE(c);
  return c->next;
}

// -A bits@f->ready,f->level,f->mode,f->wide,f->level/x
// = f->ready=1 f->level=-9 f->mode=WRITING f->wide=100000000
TRACED void bits(struct flags *f) { USE(f); }

// -A completed@s->answer,s->word
// = s->answer=42 s->word="hidden"
TRACED void completed(struct secret *s) { USE(s); }

// -A hidden_pointer@n,ret.c
// = n=7 ret.c=9
TRACED struct big hidden_pointer(int n) { return (struct big){n, n + 1, n + 2}; }

#ifdef __x86_64__
// -A by_value
// = p.x=-1 p.y=2.5 p.z=3.25 b.a=4 b.b=5 b.c=6 f=7.5 ret.x=4 ret.y=7.5 ret.z=3.25
TRACED struct point by_value(struct point p, struct big b, float f) {
  USE(p.x), USE(p.y), USE(b.b), USE(b.c);
  return (struct point){b.a, f, p.z};
}

// -A on_stack@arg0,wide,f,g,h
// = arg0=1 wide=? f=6 g=-7 h="eight"
TRACED void on_stack(int a, int b, int c, int d, int e, long double wide, int f, short g, char *h) {
  USE(a), USE(b), USE(c), USE(d), USE(e), USE(wide), USE(f), USE(g), USE(h);
}

// -A variadic@format,arg1/d,arg6/s
// = format="%ld" arg1=-1 arg6="sixth"
TRACED void variadic(const char *format, ...) { USE(format); }

/* Its arguments are in other registers, and gcc doesn't say so. */
__attribute__((ms_abi)) TRACED void foreign(int a, int b) { USE(a), USE(b); }
#endif

int main(int argc, char **argv) {
  static struct object command = {1, "get"}, key = {1, "key"}, *objects[] = {&command, &key};
  static struct client last = {.id = 8, .name = "ab"};
  static struct client first = {
      7, objects, {'f', 'u', 'l', 'l'}, {257}, {1, -9, WRITING, 100000000}, {{1, 2, 3}, {4, 5, 6}}, &last};
  USE(integers(-5, 65535, -70000, true));
  USE(names(BROKEN, 3, "a\"b", NULL));
  USE(paths(&first));
  bits(&first.flags);
  completed(make_secret());
  USE(hidden_pointer(7).c);
#ifdef __x86_64__
  USE(by_value((struct point){-1, 2.5, 3.25}, (struct big){4, 5, 6}, 7.5).x);
  on_stack(1, 2, 3, 4, 5, 0.5, 6, -7, "eight");
  variadic("%ld", -1L, 2L, 3L, 4L, 5L, "sixth");
  foreign(11, 12);
#endif
}
