// calls: seen=20 unseen=0
// gaps: 2
// unwinds:
// trtools.h pauses and resumes the recording, and the trace marks the gaps.
#include <trtools.h>

#include "case.h"

KEEP void seen(void) { NOT_LAST; }
KEEP void unseen(void) { NOT_LAST; }

int main(void)
{
    for (int i = 0; i < 10; i++)
        seen();
    trtools_pause();
    for (int i = 0; i < 10; i++)
        unseen();
    trtools_resume();
    trtools_snapshot();
    for (int i = 0; i < 10; i++)
        seen();
    trtools_pause();
    return 0;
}
