// The data that the page is given. `json.rs` and `head.rs` write it. Times are in nanoseconds.
"use strict";

/** @typedef {[number, number]} Times */

/**
 * A function's short name, its whole name if that differs, and the word for its look, if it has one of its own.
 * @typedef {[short: string, label: string, kind: string]} Name
 */

/**
 * @typedef {object} About
 * @property {string} title
 * @property {string} origin The host and the command.
 * @property {string} filters Those of the command line.
 * @property {Times} times Of the first and last events.
 * @property {number} events
 * @property {number} threadCount
 * @property {string[]} warnings
 * @property {string[]} remarks
 * @property {Times[]} holes Where damage may have cost events.
 * @property {[from: number, to: number, text: string][]} moments
 */

/**
 * The first `trunk` rows each have a call that lasts for nearly all of the thread's life.
 * @typedef {[track: number, pid: number, tid: number, name: string, firstRow: number, endRow: number, trunk: number]} Thread
 */
/** @typedef {{about: About, threads: Thread[]}} Head */

/**
 * While `progress` is under 1, the timeline has bars only until `readUntil`.
 * @typedef {{progress: number, head?: Head, readUntil?: number, end?: number}} Status
 */

/**
 * A call; or with a `height`, a band of so many rows that stands for `call` short calls.
 * @typedef {{track: number, row: number, start: number, end: number, fn: number, call: number, height: number, flags: number}} Bar
 */
const Flag = { noBeginning: 1, noEnd: 2, untimed: 4, tail: 8, unwind: 16 };

/**
 * Bars shorter than `grain` may come as bands. With `call`, only that call is wanted.
 * @typedef {{times: Times, grain: number, lanes: [track: number, firstRow: number, endRow: number][], call?: number}} Viewport
 */

/** @typedef {[fn: number, depth: number, start: number, total: number, own: number, calls: number]} FlameBar */

/**
 * @typedef {object} Tally
 * @property {number} calls
 * @property {number} stalled
 * @property {number} functions
 * @property {number} unpaired
 * @property {boolean} isCut Whether some call paths found no room.
 * @property {number} total
 * @property {FlameBar[]} flame Callers come before their callees.
 */

/** @typedef {[fn: number, calls: number, total: number, own: number, min: ?number, median: ?number, p99: ?number, max: ?number]} Row */
/** @typedef {{track: number, start: number, end: number, call: number}} CallPlace */
/** @typedef {{shown: [fn: ?number, calls: number, total: number][], count: number}} Links */
/** @typedef {[least: number, below: number, count: number]} Bucket */

/**
 * @typedef {object} FunctionFacts
 * @property {Row} row
 * @property {Links} callers
 * @property {Links} callees
 * @property {number} whole How many calls have both their ends.
 * @property {number} stalled
 * @property {number} tails
 * @property {number} unwinds
 * @property {Bucket[]} buckets
 * @property {?CallPlace} slowest
 */

/** @typedef {[fn: number, depth: number, calls: number, total: number, own: number, typicalCalls: number, typicalTotal: number, note: ?string]} TreePath */
/** @typedef {{paths: TreePath[], remarks: string[], median: ?number, verdict: ?string[]}} Tree */
/** @typedef {{times: ?[length: number, own: number], values: string, tree?: Tree}} CallFacts */

/**
 * @typedef {object} Snapshot
 * @property {string} name
 * @property {string} trigger
 * @property {{tid: number, call: number, start: number, end: number, typical: ?number, cause: string, story: string, values: string}} [call]
 */

/**
 * All that a report holds.
 * @typedef {object} Saved
 * @property {Head} head
 * @property {Tally} tally
 * @property {Row[]} rows
 * @property {Symbols[]} symbols One for each row.
 * @property {Record<number, FunctionFacts>} functions
 * @property {Record<number, CallFacts>} calls
 * @property {number[]} bars
 * @property {Record<number, Name>} names
 */

/**
 * `file` is a static function's, and `place` is the `file:line` of the debug information. Either may be empty.
 * @typedef {[file: string, symbol: string, qualified: string, place: string]} Symbols
 */

/**
 * Lets a question be called off, and hears how far its answer has come.
 * @typedef {{signal: AbortSignal, report: (progress: number) => void}} Errand
 */

/**
 * Where the data comes from. A span of `null` is the whole trace; an answer of `null` was left out of a report.
 * @typedef {object} Source
 * @property {boolean} isSaved
 * @property {Map<number, Name>} names Of all that the answers so far have mentioned.
 * @property {(errand: Errand) => Promise<{hasMain: boolean, snapshots: number}>} contents
 * @property {(errand: Errand) => Promise<Snapshot[]>} snapshots
 * @property {(errand: Errand) => Promise<Status>} status
 * @property {(viewport: Viewport, errand: Errand) => Promise<Bar[]>} bars
 * @property {(span: ?Times, errand: Errand) => Promise<Tally>} tally
 * @property {(span: ?Times, filter: string, errand: Errand) => Promise<{rows: Row[], count: number, unplaced: number}>} table `unplaced` functions lack the debug information that the filter needs.
 * @property {(span: ?Times, fn: number, errand: Errand) => Promise<?FunctionFacts>} function
 * @property {(fn: number, errand: Errand) => Promise<?string>} place
 * @property {(fn: number, errand: Errand) => Promise<void>} typical Has later answers of `call` compared with a typical call.
 * @property {(bar: Bar, errand: Errand) => Promise<?CallFacts>} call
 * @property {(span: ?Times, fn: number, lengths: Times, skip: number, count: number, errand: Errand) => Promise<CallPlace[]>} calls
 */
