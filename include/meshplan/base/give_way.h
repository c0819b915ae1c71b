/*
 * Long computations give way to the HTTP threads. Whatever its priority, a thread that has a core can keep it until the
 * kernel's next tick, which is 4 ms on Debian, and every poll behind it waits that long.
 */
#pragma once

/* From an HTTP thread, for each request. */
void give_way_note_request(double now_s);

/* For the inner loops of long work. While requests are coming, it offers the core to others a few times a millisecond.
 */
void give_way(void);
