-- Counts made-up words: lua words.lua [HOW-MANY]
-- It keeps the string library, tables, coroutines, errors and the garbage
-- collector busy, and does the same work on every run.
local total = tonumber((...)) or 20000
local syllables = { "ka", "lo", "mi", "ne", "su", "tra", "vo", "xi" }

local function words()
  local seed = 1
  for _ = 1, total do
    local parts = {}
    repeat
      seed = (seed * 1103515245 + 12345) % 2147483648
      parts[#parts + 1] = syllables[(seed >> 16) % #syllables + 1]
    until (seed >> 24) % 3 == 0
    coroutine.yield(table.concat(parts))
  end
end

local function checked(word)
  if word:find("xixi") then error("unpronounceable: " .. word) end
  return (word:gsub("^%l", string.upper))
end

local counts, seen, refused = {}, {}, 0
for raw in coroutine.wrap(words) do
  local ok, word = pcall(checked, raw)
  if not ok then
    refused = refused + 1
  elseif counts[word] then
    counts[word] = counts[word] + 1
  else
    counts[word], seen[#seen + 1] = 1, word
  end
end

table.sort(seen, function(a, b)
  if counts[a] ~= counts[b] then return counts[a] > counts[b] end
  return a < b
end)
print(("%d words, %d different, %d refused; the commonest is %s, %d times"):format(
  total, #seen, refused, seen[1], counts[seen[1]]))
