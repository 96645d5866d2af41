/* Fills an SQLite database in memory and queries it: orders ROWS */
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

static const char *const SCHEMA =
    "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT UNIQUE, spent REAL DEFAULT 0);"
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, price REAL, note TEXT);"
    "CREATE TRIGGER tally AFTER INSERT ON orders BEGIN"
    "  UPDATE customer SET spent = spent + new.price WHERE id = new.customer; END;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)"
    "  INSERT INTO customer(id, name) SELECT i, printf('customer %03d', i) FROM n;";

static const char *const FILL =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)"
    "  INSERT INTO orders SELECT i, i * 37 %% 100 + 1, i * 7919 %% 1000 / 8.0,"
    "    json_object('size', i %% 5, 'tag', hex(i * i)) FROM n;";

static const char *const QUERIES[] = {
    "CREATE INDEX by_customer ON orders(customer, price)",
    "SELECT name, count(*), max(price) FROM orders JOIN customer c ON c.id = customer"
    "  GROUP BY name ORDER BY spent DESC, name LIMIT 3",
    "SELECT note ->> 'size', round(avg(price), 2) FROM orders WHERE note LIKE '%33%' GROUP BY 1",
    "SELECT max(running) FROM (SELECT sum(price) OVER (ORDER BY id ROWS 9 PRECEDING) running"
    "  FROM orders)",
    "BEGIN; DELETE FROM orders WHERE id % 3 = 0; SELECT count(*) FROM orders; ROLLBACK",
    "INSERT INTO customer(name) VALUES ('customer 001')",
    "SELEKT 1",
    "PRAGMA integrity_check",
};

static int print_row(void *unused, int columns, char **values, char **names)
{
    (void)unused;
    (void)names;
    for (int i = 0; i < columns; i++)
        printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < columns ? '|' : '\n');
    return 0;
}

static void run(sqlite3 *db, const char *sql)
{
    if (sqlite3_exec(db, sql, print_row, NULL, NULL) != SQLITE_OK)
        printf("error: %s\n", sqlite3_errmsg(db));
}

int main(int argc, char **argv)
{
    sqlite3 *db;
    char fill[512];
    if (argc != 2 || sqlite3_open(":memory:", &db) != SQLITE_OK)
        return 1;
    run(db, SCHEMA);
    snprintf(fill, sizeof fill, FILL, atoi(argv[1]));
    run(db, fill);
    for (size_t i = 0; i < sizeof QUERIES / sizeof *QUERIES; i++)
        run(db, QUERIES[i]);
    return sqlite3_close(db);
}
