/*
 * Lets libdbus-1.a, which was compiled for executables, become a shared
 * library: its code expects these three variables to be in its own module.
 */
#include <stdio.h>

extern FILE *__real_stdout, *__real_stderr;
extern char **__real_environ;
FILE *__wrap_stdout, *__wrap_stderr;
char **__wrap_environ;

__attribute__((constructor)) static void copy_variables(void)
{
	__wrap_stdout = __real_stdout;
	__wrap_stderr = __real_stderr;
	__wrap_environ = __real_environ;
}
