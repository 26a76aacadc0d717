-- Turns a backend's redirect to itself into the path by which a client reaches that place.

local function after(text, start)
  local rest = text:sub(#start + 1)
  return text:sub(1, #start) == start and (rest == "" or rest:find("^[/?#]")) and rest or nil
end

function envoy_on_response(stream)
  local location, backend = stream:headers():get("location"), stream:metadata()
  -- The sign-in is at the root of the host.
  if not location or location:find("^/%.tollbook/") then return end
  local authority, prefix = backend:get("authority"), backend:get("prefix")
  local path = authority and after(location:gsub("^https?://", "//"), "//" .. authority) or location
  if path ~= location and not path:find("^/") then path = "/" .. path end
  -- A browser takes `//x` and `/\x` for another host.
  if not path:find("^/") or path:find("^/[/\\%c]") then return end
  local base = backend:get("path")
  local rest = after(path, base)
  if not rest then return end
  -- A backend that heeds x-forwarded-prefix has put the prefix there itself.
  if base ~= "" or not after(path, prefix) then path = prefix .. rest end
  stream:headers():replace("location", path)
end
