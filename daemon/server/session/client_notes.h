// What a profile must say about one client: what was not seen, and why.
#pragma once

#include "daemon/server/session/client.h"

// These add to the update that is being gathered.
void client_note_hello(struct client *client);
void client_note_departure(struct client *client, uint32_t departure);
void client_note_exec(struct client *client); // that was not announced, and led to no hello
void client_note_other_name(struct client *client);

// For each update that is taken, and then for the last one.
void client_note_losses(struct client *client, struct update *update);
void client_note_end(struct client *client, struct update *update);
