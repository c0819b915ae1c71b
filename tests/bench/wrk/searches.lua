-- For wrk with one thread: asks for a large plan that no request has asked for before, and waits for it.
local count = 0

function request()
    count = count + 1
    return wrk.format("POST", "/v1/plans?wait=60", nil, string.format([[{"model": "deepseek-v3",
        "cluster": {"device": "h100-sxm-80gb", "devices": 2048},
        "training": {"seq_len": 4096, "global_batch": 15360, "total_tokens": %d}}]], count))
end
