#include "meshplan/base/hash.h"

#include <sodium.h>
#include <string.h>

enum { HASH_BYTES = (HASH_TEXT_SIZE - 1) / 2 };

_Static_assert(sizeof(Hasher) >= sizeof(crypto_generichash_state), "Hasher must hold libsodium's state");

static crypto_generichash_state *state_of(Hasher *hasher) {
    return (crypto_generichash_state *)hasher->state;
}

void hash_begin(Hasher *hasher) {
    crypto_generichash_init(state_of(hasher), NULL, 0, HASH_BYTES);
}

void hash_add(Hasher *hasher, const void *bytes, size_t length) {
    crypto_generichash_update(state_of(hasher), bytes, length);
}

void hash_add_text(Hasher *hasher, const char *text) {
    hash_add(hasher, text, strlen(text) + 1);
}

void hash_end(Hasher *hasher, char out[HASH_TEXT_SIZE]) {
    unsigned char digest[HASH_BYTES];
    crypto_generichash_final(state_of(hasher), digest, sizeof digest);
    sodium_bin2hex(out, HASH_TEXT_SIZE, digest, sizeof digest);
}

void hash_bytes(const void *bytes, size_t length, char out[HASH_TEXT_SIZE]) {
    Hasher hasher;
    hash_begin(&hasher);
    hash_add(&hasher, bytes, length);
    hash_end(&hasher, out);
}
