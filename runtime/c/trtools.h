/*
 * Lets a program steer its own recording. MIT OR Apache-2.0.
 *
 * The calls do nothing where the program is not being recorded, or was built
 * without the trtools runtime. They are safe in any thread and in signal handlers.
 */
#ifndef TRTOOLS_H
#define TRTOOLS_H

#ifdef __cplusplus
extern "C" {
#endif

void _trpause(void) __attribute__((__weak__, __visibility__("hidden")));
void _trresume(void) __attribute__((__weak__, __visibility__("hidden")));
void _trsnapshot(void) __attribute__((__weak__, __visibility__("hidden")));

#ifdef __cplusplus
}
#endif

/* Macros, so that they have no trace points of their own. */

/* Stops recording this process's calls, in all its threads. */
#define trtools_pause() (_trpause ? _trpause() : (void)0)

/* Records them again. Pauses don't nest. */
#define trtools_resume() (_trresume ? _trresume() : (void)0)

/* Under tracex --ring, saves the newest events as OUT.snap<k>.cpu<n>. */
#define trtools_snapshot() (_trsnapshot ? _trsnapshot() : (void)0)

#endif
