-- For wrk: sends requests picked at random from a file, and prints the results as JSON.
-- Arguments: the file, the length of each request in it, a rate (0 for as fast as possible) and,
-- to send them in order instead, how many to skip.

local ffi = require("ffi")
ffi.cdef [[
  struct timespec { long seconds; long nanoseconds; };
  int clock_gettime(int clock, struct timespec *time);
]]
local CLOCK_MONOTONIC, time = 1, ffi.new("struct timespec")

local function milliseconds()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanoseconds) / 1e6
end

-- One string, since a million small ones would keep Lua's collector busy.
local requests, length, count, rate, sent, next_arrival

function init(args)
  requests, length, rate = assert(io.open(args[1], "rb")):read("*a"), tonumber(args[2]), tonumber(args[3])
  count, sent = #requests / length, tonumber(args[4])
  math.randomseed(milliseconds())
  if rate == 0 then delay = nil end
end

function request()
  sent = sent and sent + 1
  local last = (sent and (sent - 1) % count + 1 or math.random(count)) * length
  return requests:sub(last - length + 1, last)
end

-- Open loop: each idle connection books the next arrival of one Poisson process, so a slow answer
-- holds up no later request.
function delay()
  local now = milliseconds()
  next_arrival = (next_arrival or now) - math.log(1 - math.random()) * 1e3 / rate
  return math.max(0, math.floor(next_arrival - now + 0.5))
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"answered":%d,"failed":%d,"microseconds":%d,"p50_microseconds":%d,"p99_microseconds":%d}',
    summary.requests, errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)))
end
