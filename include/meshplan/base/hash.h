/* Content hashes: 128 bits of BLAKE2b, as lower-case hex. Keys come from user input, so they must resist collisions. */
#pragma once

#include <stddef.h>

enum { HASH_TEXT_SIZE = 33 };

typedef struct {
    _Alignas(64) unsigned char state[384];
} Hasher;

void hash_begin(Hasher *hasher);
void hash_add(Hasher *hasher, const void *bytes, size_t length);

/* Adds the text with its NUL, so that ("ab", "c") and ("a", "bc") differ. */
void hash_add_text(Hasher *hasher, const char *text);
void hash_end(Hasher *hasher, char out[HASH_TEXT_SIZE]);

void hash_bytes(const void *bytes, size_t length, char out[HASH_TEXT_SIZE]);
