// The parts of a profile's page that have files of their own.
#pragma once

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/report/html/document.h"
#include "daemon/report/html/views.h"

// The members that a heap and a view have in common (html.c). Frees the notices.
void html_put_heap(struct json_writer *json, const struct selection *selection,
                   const struct selected_heap *heap, notice_list notices);

// The member "answers", which is the page's first screen (answers.c). The caller frees the sites
// that it returns, which are those that the answers name.
shown_sites html_put_answers(struct json_writer *json, const struct selection *selection);

// The members "sites", "moments", "findings" and "derivedSites", and the tables that they refer to
// (sites.c). However much is pruned, the stacks of a `named` site can be told from the others.
void html_put_sites(struct json_writer *json, const struct selection *selection,
                    const html_views *views, const shown_sites *named);

// Adds the views of resident memory at other moments, and of single processes (account_choice.c).
void html_add_accounts(html_views *views, const struct html_view *usual);

// The members "caption", "breakdown" and "history" of a view of resident memory (account.c).
void html_put_account(struct json_writer *json, const struct html_view *view);

// Adds the account's largest parts to the open array of answers.
void html_put_resident_answer(struct json_writer *json, const struct selection *account);

// The same for a view of what leaked or is held, which has no history (leaks.c).
void html_add_searched_processes(html_views *views, const struct html_view *usual);
void html_put_scan(struct json_writer *json, const struct selection *selection);

// An owner's member "pick", with the labels above its stack. Node 0 has none (views.c).
void html_put_pick(struct json_writer *json, const struct call_tree *tree, uint32_t node,
                   size_t callers);
