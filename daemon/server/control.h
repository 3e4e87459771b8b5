// Answers the command line's requests (control.proto). A reply that needs the archive's work waits
// for it without holding up the loop.
#pragma once

#include "daemon/server/server.h"

void control_handle(struct server *server, struct control_request *incoming);

// Replies to the request that a job was for, if there was one.
void control_job_done(struct server *server, struct session *session, struct job *job);

// Replies to those who wait for the session's end. It may forget the session.
void control_session_ended(struct server *server, struct session *session);
