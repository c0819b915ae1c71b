#!/usr/bin/env bash
# Every fuzz target, briefly. scripts/fuzz runs them for longer.
exec "$(dirname "$0")/../fuzz" 2
