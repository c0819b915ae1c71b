-- For wrk with one thread: sends COUNT mixed requests, then ends with "result COUNT UNEXPECTED_STATUSES".
-- Arguments: COUNT, the path of a finished plan, and a number that differs between runs.
local EXPECTED_STATUSES = { [200] = true, [404] = true, [422] = true }
local SPEC = [[{"model": "llama-3.1-8b", "cluster": {"device": "h100-sxm-80gb", "devices": 8},
    "training": {"seq_len": 4096, "global_batch": 64, "total_tokens": %d},
    "search": {"top": 1, "tp": 2, "pp": 1, "cp": 1}, "strategy": {"tp": %d}}]]

local cycle = {}
local wanted, first_new_plan
local sent, answered, unexpected = 0, 0, 0

local function add(share, method, path, body)
    for _ = 1, share do
        table.insert(cycle, wrk.format(method, path, nil, body))
    end
end

function init(arguments)
    wanted, first_new_plan = tonumber(arguments[1]), tonumber(arguments[3]) * 1e6
    add(70, "GET", arguments[2])
    add(9, "GET", "/healthz")
    add(5, "GET", "/v1/plans/unknown")
    add(5, "POST", "/v1/plans", SPEC:format(1, 2))
    add(4, "POST", "/v1/estimates", SPEC:format(1, 2))
    add(4, "POST", "/v1/estimates", SPEC:format(1, 3))
    add(1, "POST", "/v1/admissions?min_devices=unless_admitted", SPEC:format(1, 2))
    add(1, "GET", "/v1/plans?limit=10")
    add(1, "GET", "/metrics")
end

function request()
    sent = sent + 1
    if sent % 500 == 0 then
        return wrk.format("POST", "/v1/plans?wait=60", nil, SPEC:format(first_new_plan + sent, 2))
    end
    return cycle[sent % #cycle + 1]
end

function response(status)
    answered = answered + 1
    unexpected = unexpected + (EXPECTED_STATUSES[status] and 0 or 1)
    if answered == wanted then
        print(string.format("result %d %d", answered, unexpected))
        os.exit(0)
    end
end
