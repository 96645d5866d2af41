/* The definition of a struct that kinds.c only declares. */
struct secret { char padding[200]; int answer; const char *word; };

struct secret *make_secret(void) {
  static struct secret secret = {.answer = 42, .word = "hidden"};
  return &secret;
}
