// The filter's patterns, for a report. The server has the same code as the other tools.

/**
 * Whether a filter is just some letters, which are then also looked for inside the names.
 * @param {string} filter
 */
const isPlainWords = (filter) => filter !== "ALL" && !/^[!/@]|[*?[]/.test(filter);

/** @param {string} text */
const squeeze = (text) => text.replace(/\s+/g, "");

/** @param {string} glob @param {string} before What must come before it. */
function globRegex(glob, before) {
  /** @param {string} text */
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  // The `*` of `operator*` or of a pointer type is no wildcard, nor are the brackets of `operator[]`.
  const pieces = /(operator(?:\*|(?:new|delete)?\[\])|(?<=[(<].*\w)\*+(?=[,)>&]))|\[(!?)(\]?[^\]]*)\]|[^]/g;
  const regex = glob.replace(pieces, (piece, plain, not, members) => {
    if (members !== undefined) return `[${not && "^"}${members.replace(/[\\\]^]/g, "\\$&")}]`;
    return plain ? literal(plain) : piece === "*" ? ".*" : piece === "?" ? "." : literal(piece);
  });
  return new RegExp(`${before}${regex}$`);
}

/**
 * The ways to name a function: its symbol and those that it is a clone of, and its demangled names.
 * @param {Symbols} symbols @param {Name} name
 */
function spellings([, symbol, qualified], [short, label]) {
  const all = symbol.split(".").map((_, at, parts) => parts.slice(0, at + 1).join("."));
  if (!qualified) return all;
  const whole = label || short;
  let bare = qualified.replace(/^<(.+?)(?: as .+)?>::/, "$1::");
  all.push(qualified, bare);
  if (whole.includes(qualified)) all.push(whole.slice(whole.indexOf(qualified)));
  for (let last = ""; last !== bare; ) [last, bare] = [bare, bare.replace(/(?<!operator<?)<[^<>]*>|\[abi:\w+\]/g, "")];
  return [...all, bare, bare.replaceAll("(anonymous namespace)::", "")];
}

/**
 * Throws if the pattern is bad.
 * @param {string} pattern
 * @returns {(symbols: Symbols, name: Name) => boolean}
 */
function matcherOf(pattern) {
  if (pattern.startsWith("!")) {
    const opposite = matcherOf(pattern.slice(1).trim());
    return (symbols, name) => !opposite(symbols, name);
  }
  if (pattern.startsWith("@")) {
    const files = globRegex(pattern.slice(1).trim(), "(^|/)");
    return ([file, , , place]) => files.test(place.replace(/:\d+$/, "") || file);
  }
  const parts = /^\/.*\/$/.test(pattern) ? null : /^([^:]+)(?<!\[abi|auto):(?!:)(.*)$/.exec(pattern);
  const [files, text] = parts ? [globRegex(parts[1].trim(), "(^|/)"), parts[2].trim()] : [null, pattern];
  const isRegex = text.startsWith("/");
  if (isRegex && !/^\/.*\/$/.test(text)) throw new Error("end a regular expression with `/`, as in /^lua_/");
  const [, flags = "", body = ""] = /^\/(?:\(\?(i)\))?(.*)\/$/.exec(text) ?? [];
  const regex = isRegex ? new RegExp(body, flags) : globRegex(text === "ALL" ? "*" : squeeze(text), "^");
  return (symbols, name) =>
    (!files || files.test(symbols[0])) && spellings(symbols, name).some((it) => regex.test(isRegex ? it : squeeze(it)));
}
