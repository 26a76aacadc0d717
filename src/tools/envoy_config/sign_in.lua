-- Goes before the oauth2 filter. It says which requests that filter takes, and puts its dead ends into words.

local PREFIX, SKIP = "__Host-tollbook-", "x-tollbook-no-session"
local STEPS = { ["/.tollbook/sign-in"] = "sign-in", ["/.tollbook/callback"] = "callback", ["/.tollbook/sign-out"] = "sign-out" }
-- A browser silently drops a larger cookie, and would go round to the provider for ever.
local MAX_COOKIE_BYTES = 4096

local function has_session(headers)
  local cookies = headers:get("cookie") or ""
  local function has(name) return cookies:find(PREFIX .. name .. "=", 1, true) end
  return not headers:get("authorization") and (has("refresh") or has("id") and has("hmac"))
end

-- The cookies are Secure, so a browser elsewhere uses https, even where a load balancer has ended it.
local function correct_scheme(headers)
  local host = (headers:get(":authority") or ""):gsub(":%d+$", "")
  if ("." .. host):find("%.localhost$") or host == "127.0.0.1" or host == "[::1]" then return end
  headers:replace(":scheme", "https")
  headers:replace("x-forwarded-proto", "https")
end

-- The filter would take the quotes off the backend's own cookies. The gate puts them back as they came.
local function set_other_cookies_aside(headers)
  local ours, others = {}, {}
  for cookie in headers:get("cookie"):gmatch("[^; ][^;]*") do
    table.insert(cookie:sub(1, #PREFIX) == PREFIX and ours or others, cookie)
  end
  headers:replace("cookie", table.concat(ours, "; "))
  headers:replace("x-tollbook-other-cookies", table.concat(others, "; "))
end

function envoy_on_request(stream)
  local headers = stream:headers()
  local path, query = (headers:get(":path") or ""):match("^([^?]*)%??(.*)")
  local step = STEPS[path]
  if not step and not has_session(headers) then return headers:replace(SKIP, "true") end
  correct_scheme(headers)
  if not step then return set_other_cookies_aside(headers) end
  stream:streamInfo():dynamicMetadata():set("sign_in", "step", step)
  headers:remove(SKIP)
  if step == "sign-in" then
    -- The filter then signs in afresh, and comes back to the page that was asked for.
    headers:remove("cookie")
    headers:replace(":path", query:find("^/") and query or "/")
  end
end

-- The sizes of the cookies that a response sets and a browser would keep for a while, by name.
local function cookies_set(headers)
  local sizes = {}
  for index = 0, headers:getNumValues("set-cookie") - 1 do
    local cookie = headers:getAtIndex("set-cookie", index)
    if cookie:sub(1, #PREFIX) == PREFIX and cookie:find("Max%-Age=[1-9]") then
      sizes[cookie:match("^%a*", #PREFIX + 1)] = #cookie:match("^[^;]*")
    end
  end
  return sizes
end

local function show(stream, status, title, advice)
  local page = '<!doctype html>\n<html lang="en">\n<meta name="viewport" content="width=device-width">\n'
    .. '<meta name="color-scheme" content="light dark">\n<title>' .. title .. "</title>\n<h1>" .. title .. "</h1>\n<p>"
    .. advice .. '\n<p><a href="/">Sign in again</a>\n'
  local headers = stream:headers()
  headers:remove("location")
  headers:replace(":status", status)
  headers:replace("content-type", "text/html; charset=utf-8")
  headers:replace("content-length", tostring(#page))
  headers:replace("content-security-policy", "default-src 'none'; frame-ancestors 'none'")
  headers:replace("cache-control", "no-store")
  stream:body(true):setBytes(page)
end

local function cannot_keep(stream, title, advice)
  stream:headers():remove("set-cookie")
  show(stream, "502", title, advice)
end

function envoy_on_response(stream)
  local headers = stream:headers()
  local step = (stream:streamInfo():dynamicMetadata():get("sign_in") or {}).step
  local set = cookies_set(headers)
  if set.verifier then
    -- A sign-in begins. What is left of the last one would be taken for its result, or would spoil it.
    for _, name in ipairs({ "id", "refresh", "hmac", "expires" }) do
      headers:add("set-cookie", PREFIX .. name .. "=; Path=/; Secure; Max-Age=0")
    end
  elseif step == "sign-out" then
    show(stream, "200", "You are signed out of this site", "On a shared computer, sign out of your company's account too.")
  elseif step ~= "callback" then
    return
  elseif headers:get(":status") == "401" then
    show(stream, "401", "The sign-in did not finish",
      "It was refused, or took too long, or this browser keeps no cookies here. The site must be reached over https.")
  elseif set.hmac and not set.id then
    cannot_keep(stream, "The provider sent no usable ID token",
      "Tell whoever runs this site: the token is missing, or has expired by the proxy's clock.")
  elseif math.max(set.id or 0, set.refresh or 0) > MAX_COOKIE_BYTES then
    cannot_keep(stream, "Your token is too large for a cookie",
      "It needs " .. math.max(set.id, set.refresh or 0) .. " bytes, and a browser keeps " .. MAX_COOKIE_BYTES
      .. ". Ask whoever runs the provider to put fewer groups or claims in it.")
  end
end
