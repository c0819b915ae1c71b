-- For wrk with one thread: ends with "result COUNT OTHER_STATUSES" once COUNT requests have been answered.
local wanted
local answered, others = 0, 0

function init(arguments)
    wanted = tonumber(arguments[1])
end

-- A connection asks only once, so that the answers are those of the requests that were held.
local asked = 0
function delay()
    asked = asked + 1
    return asked <= wanted and 0 or 600000
end

function response(status)
    answered = answered + 1
    others = others + (status == 200 and 0 or 1)
    if answered == wanted then
        print(string.format("result %d %d", answered, others))
        os.exit(0)
    end
end
