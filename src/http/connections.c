/*
 * What libmicrohttpd leaves undone, done by one janitor thread:
 *
 * - Its time-out counts only idleness, so a client that trickles could stay for ever. Each connection has a deadline.
 * - It does not see a client leave a suspended connection.
 * - Closing a socket with unread bytes resets it, and a client that is still sending then never reads its refusal. Such
 *   a socket lingers here, its bytes discarded, until the client has finished.
 *
 * libmicrohttpd reports a closing before it closes the socket, so under the lock every listed socket is still ours.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/state.h"
#include "meshplan/base/clock.h"

enum { SWEEP_INTERVAL_MS = 250, MAX_LINGERING = 128, DISCARD_BYTES = 1 << 20 };

/* A connection past the limit gets this long to send the request that will be refused. */
static const double OVER_LIMIT_S = 2;

static const char TIMED_OUT_REPLY[] =
    "HTTP/1.1 408 Request Timeout\r\nContent-Type: application/problem+json\r\nConnection: close\r\n\r\n"
    "{\"type\":\"about:blank\",\"title\":\"Request Timeout\",\"status\":408,\"detail\":\"the body came too slowly\","
    "\"errors\":[{\"pointer\":\"\",\"detail\":\"the body came too slowly\","
    "\"hint\":\"--request-timeout and --upload-timeout set the limits\"}]}\n";

static void list_add(Connection **list, Connection *connection) {
    connection->previous = NULL;
    connection->next = *list;
    if (*list != NULL) {
        (*list)->previous = connection;
    }
    *list = connection;
}

static void list_remove(Connection **list, Connection *connection) {
    *(connection->previous != NULL ? &connection->previous->next : list) = connection->next;
    if (connection->next != NULL) {
        connection->next->previous = connection->previous;
    }
}

static Connection *adopt(HttpServer *server, struct MHD_Connection *client) {
    Connections *connections = &server->connections;
    Connection *connection = calloc(1, sizeof *connection);
    if (connection != NULL) {
        connection->socket = MHD_get_connection_info(client, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        connection->over_limit = ++connections->open_count > server->options.connection_limit;
        connection->deadline_s =
            clock_monotonic_s() + (connection->over_limit ? OVER_LIMIT_S : server->options.request_limit_s);
        pthread_mutex_lock(&connections->lock);
        list_add(&connections->open, connection);
        pthread_mutex_unlock(&connections->lock);
    }
    return connection;
}

static void give_up(HttpServer *server, Connection *connection) {
    Connections *connections = &server->connections;
    pthread_mutex_lock(&connections->lock);
    list_remove(&connections->open, connection);
    connections->open_count--;
    bool lingers = connection->unread_body && connections->lingering_count < MAX_LINGERING &&
                   (connection->socket = fcntl(connection->socket, F_DUPFD_CLOEXEC, 0)) >= 0;
    if (lingers) {
        connection->deadline_s = clock_monotonic_s() + server->options.request_limit_s;
        list_add(&connections->lingering, connection);
        connections->lingering_count++;
        eventfd_write(connections->wake_file, 1);
    }
    pthread_mutex_unlock(&connections->lock);
    if (!lingers) {
        free(connection);
    }
}

void connections_notify(void *server, struct MHD_Connection *client, void **context,
                        enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        tls_begin_session(server, client);
        *context = adopt(server, client);
    } else if (*context != NULL) {
        give_up(server, *context);
        *context = NULL;
    }
}

static void cut_off(HttpServer *server, Connection *connection) {
    if (connection->receiving_body && server->options.tls_key_file == NULL) {
        send(connection->socket, TIMED_OUT_REPLY, strlen(TIMED_OUT_REPLY), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    shutdown(connection->socket, SHUT_RDWR);
}

/* One that hangs up in mid-body has not left until all that it sent was read: that may be the whole body. */
static bool has_left(const Connection *connection) {
    if (!connection->receiving_body) {
        return poll(&(struct pollfd){.fd = connection->socket, .events = POLLRDHUP}, 1, 0) > 0;
    }
    char byte = 0;
    ssize_t length = recv(connection->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
}

static void sweep(HttpServer *server, double now_s) {
    Connections *connections = &server->connections;
    for (Connection *connection = connections->open; connection != NULL; connection = connection->next) {
        if (connection->deadline_s < now_s) {
            connections->timed_out += connection->in_request && !connection->gone;
            connection->gone = true;
            cut_off(server, connection);
        } else if (connection->gone && connection->receiving_body) {
            /* With edge-triggered epoll, libmicrohttpd can miss an end that came with the last bytes. */
            shutdown(connection->socket, SHUT_RDWR);
        } else if (connection->in_request && !connection->gone && has_left(connection)) {
            connection->gone = true;
        }
    }
}

/* Lists the sockets that still linger in `files`, and gives their count. */
static int discard(Connections *connections, double now_s, struct pollfd *files) {
    int count = 0;
    for (Connection *connection = connections->lingering, *next = NULL; connection != NULL; connection = next) {
        next = connection->next;
        /* With MSG_TRUNC, TCP drops the bytes and never touches the buffer. */
        static char unused[DISCARD_BYTES];
        ssize_t length = recv(connection->socket, unused, sizeof unused, MSG_TRUNC | MSG_DONTWAIT);
        if ((length > 0 || (length < 0 && errno == EAGAIN)) && now_s < connection->deadline_s && !connections->closed) {
            files[count++] = (struct pollfd){.fd = connection->socket, .events = POLLIN};
        } else {
            close(connection->socket);
            list_remove(&connections->lingering, connection);
            connections->lingering_count--;
            free(connection);
        }
    }
    return count;
}

static void *run_janitor(void *argument) {
    HttpServer *server = argument;
    Connections *connections = &server->connections;
    struct pollfd files[MAX_LINGERING + 1] = {{.fd = connections->wake_file, .events = POLLIN}};
    double swept_s = 0;
    for (;;) {
        double now_s = clock_monotonic_s();
        pthread_mutex_lock(&connections->lock);
        if (now_s - swept_s >= SWEEP_INTERVAL_MS * 1e-3) {
            sweep(server, now_s);
            swept_s = now_s;
        }
        int count = discard(connections, now_s, files + 1);
        pthread_mutex_unlock(&connections->lock);
        if (connections->closed && count == 0) {
            return NULL;
        }
        eventfd_t wakes = 0;
        if (poll(files, (nfds_t)count + 1, SWEEP_INTERVAL_MS) > 0 && files[0].revents != 0) {
            eventfd_read(connections->wake_file, &wakes);
        }
    }
}

bool connections_start(HttpServer *server) {
    Connections *connections = &server->connections;
    pthread_mutex_init(&connections->lock, NULL);
    connections->wake_file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    connections->janitor_started =
        connections->wake_file >= 0 && pthread_create(&connections->janitor, NULL, run_janitor, server) == 0;
    return connections->janitor_started;
}

void connections_stop(HttpServer *server) {
    Connections *connections = &server->connections;
    if (connections->janitor_started) {
        connections->closed = true;
        eventfd_write(connections->wake_file, 1);
        pthread_join(connections->janitor, NULL);
        close(connections->wake_file);
        pthread_mutex_destroy(&connections->lock);
    }
}
