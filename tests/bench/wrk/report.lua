-- For wrk: prints "result REQUESTS_PER_SECOND P99_MILLISECONDS ERRORS", where errors include statuses from 400.
function done(summary, latency)
    local errors = summary.errors
    print(string.format("result %.0f %.3f %d", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
