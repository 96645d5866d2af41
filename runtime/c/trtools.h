/*
 * Lets a program steer its own recording, and add notes to it. MIT OR Apache-2.0.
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
void _trnote(const char *) __attribute__((__weak__, __visibility__("hidden")));
__extension__ void _trvalue(const char *, long long) __attribute__((__weak__, __visibility__("hidden")));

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

/*
 * These attach to the innermost open call of their thread. The arguments are evaluated once,
 * in any case. The empty asm prevents a tail call, which would end that call first.
 */

/* Adds note="TEXT". The first 128 bytes are kept. */
#define trtools_note(text) \
	__extension__({ \
		const char *_trtext = (text); \
		if (_trnote) \
			_trnote(_trtext); \
		__asm__ __volatile__(""); \
	})

/* Adds LABEL=NUMBER. */
#define trtools_value(label, number) \
	__extension__({ \
		const char *_trlabel = (label); \
		long long _trnumber = (number); \
		if (_trvalue) \
			_trvalue(_trlabel, _trnumber); \
		__asm__ __volatile__(""); \
	})

#endif
