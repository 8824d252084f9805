-- For wrk: compares every response with the file that is named after the URL.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wanted = assert(io.open(args[1], "rb")):read("*a")
  right, wrong = 0, 0
end

function response(status, _, body)
  if status == 200 and body == wanted then
    right = right + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local right, wrong, errors = 0, 0, summary.errors
  for _, thread in ipairs(threads) do
    right = right + thread:get("right")
    wrong = wrong + thread:get("wrong")
  end
  print(string.format("checked: %d %d %d", right, wrong,
                      errors.connect + errors.read + errors.write + errors.timeout))
end
