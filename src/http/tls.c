/* The certificate and its key. libmicrohttpd takes them once, so a renewed pair is given to each new session here. */
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#include "http/state.h"
#include "meshplan/base/file.h"

enum { PEM_LIMIT_BYTES = 1 << 20 };

/* Open sessions may still use an earlier pair, so all are kept until the server closes. */
struct TlsPair {
    Buffer certificate, key;
    gnutls_certificate_credentials_t credentials;
    struct TlsPair *earlier;
};

static void free_pair(TlsPair *pair) {
    if (pair->credentials != NULL) {
        gnutls_certificate_free_credentials(pair->credentials);
    }
    buffer_free(&pair->certificate);
    buffer_free(&pair->key);
    free(pair);
}

static gnutls_datum_t datum_of(const Buffer *pem) {
    return (gnutls_datum_t){(unsigned char *)pem->data, (unsigned)pem->length};
}

static Status read_pair(const HttpOptions *options, TlsPair *pair, Problem *problem) {
    file_read(options->tls_certificate_file, PEM_LIMIT_BYTES, &pair->certificate, problem);
    file_read(options->tls_key_file, PEM_LIMIT_BYTES, &pair->key, problem);
    if (problem->status != STATUS_OK) {
        return problem->status;
    }
    if (gnutls_certificate_allocate_credentials(&pair->credentials) < 0) {
        return problem_no_memory(problem);
    }
    gnutls_datum_t certificate = datum_of(&pair->certificate);
    gnutls_datum_t key = datum_of(&pair->key);
    int code = gnutls_certificate_set_x509_key_mem(pair->credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (code < 0) {
        problem_add(problem, STATUS_INVALID, "", "cannot start TLS with %s and %s: %s", options->tls_certificate_file,
                    options->tls_key_file, gnutls_strerror(code));
        problem_hint(problem, "both must be PEM, the key unencrypted and the certificate's own");
    }
    return problem->status;
}

static bool is_same_pair(const TlsPair *pair, const TlsPair *other) {
    return other != NULL && strcmp(buffer_text(&pair->certificate), buffer_text(&other->certificate)) == 0 &&
           strcmp(buffer_text(&pair->key), buffer_text(&other->key)) == 0;
}

Status tls_load(HttpServer *server, Problem *problem) {
    TlsPair *pair = calloc(1, sizeof *pair);
    if (pair == NULL) {
        return problem_no_memory(problem);
    }
    pair->earlier = server->tls;
    if (read_pair(&server->options, pair, problem) == STATUS_OK && !is_same_pair(pair, pair->earlier)) {
        server->tls = pair;
    } else {
        free_pair(pair);
    }
    return problem->status;
}

void tls_daemon_options(const HttpServer *server, struct MHD_OptionItem items[TLS_DAEMON_OPTIONS]) {
    const TlsPair *pair = server->tls;
    items[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, pair->certificate.data};
    items[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, pair->key.data};
    items[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"};
}

void tls_begin_session(const HttpServer *server, struct MHD_Connection *client) {
    const TlsPair *pair = server->tls;
    if (pair != NULL) {
        gnutls_session_t session = MHD_get_connection_info(client, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, pair->credentials);
    }
}

void tls_free(HttpServer *server) {
    while (server->tls != NULL) {
        TlsPair *pair = server->tls;
        server->tls = pair->earlier;
        free_pair(pair);
    }
}
