// Answers the command line's requests (control.proto). A reply that needs the archive's work waits
// for it without holding up the loop.
#pragma once

#include "daemon/server/internal.h"

void control_handle(struct server *server, struct control_request *incoming);

// The server's reply().
void control_reply(struct server *server, struct session *session, struct job *job);
