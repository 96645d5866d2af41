/* Saves readings in an SQLite database, one transaction each. Now and then a
 * save takes far too long; docs/tutorial.md finds out why.
 *
 * Usage: journal [SQL]     SQL is run once, before the readings are saved. */
#include "sqlite3.h"
#include <stdio.h>
#include <stdlib.h>

enum { READINGS = 5000 };

static sqlite3 *database;

static void expect(int status, int wanted)
{
    if (status != wanted) {
        fprintf(stderr, "journal: %s\n", sqlite3_errmsg(database));
        exit(1);
    }
}

__attribute__((noinline)) void save(sqlite3_stmt *insert, int reading)
{
    expect(sqlite3_bind_int(insert, 1, reading), SQLITE_OK);
    expect(sqlite3_step(insert), SQLITE_DONE);
    expect(sqlite3_reset(insert), SQLITE_OK);
}

int main(int argc, char **argv)
{
    const char *setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                        "DROP TABLE IF EXISTS readings;"
                        "CREATE TABLE readings (value INTEGER, details BLOB)";
    expect(sqlite3_open("journal.db", &database), SQLITE_OK);
    expect(sqlite3_exec(database, setup, NULL, NULL, NULL), SQLITE_OK);
    if (argc > 1)
        expect(sqlite3_exec(database, argv[1], NULL, NULL, NULL), SQLITE_OK);

    sqlite3_stmt *insert;
    const char *sql = "INSERT INTO readings VALUES (?, zeroblob(1000))";
    expect(sqlite3_prepare_v2(database, sql, -1, &insert, NULL), SQLITE_OK);
    for (int reading = 0; reading < READINGS; reading++)
        save(insert, reading);
    sqlite3_finalize(insert);
    expect(sqlite3_close(database), SQLITE_OK);
    return 0;
}
