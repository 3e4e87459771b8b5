#include <string.h>

#include "daemon/profile/profile.h"

enum { MOST_PER_PROCESS = 200, MOST_NAMED_WITH_ROWS = 50, MOST_IN_ALL = 1 << 14 };

const struct profile_account *profile_highest_account(const struct profile *profile,
                                                      uint32_t process)
{
    const struct profile_account *highest = NULL;

    array_for_each (account, &profile->accounts)
        if (account->process == process && account->rows.count &&
            (!highest || account_height(&account->figures) > account_height(&highest->figures)))
            highest = account;
    return highest;
}

const struct profile_account *profile_account_at(const struct profile *profile, uint32_t process,
                                                 uint64_t time)
{
    const struct profile_account *latest = NULL;

    array_for_each (account, &profile->accounts)
        if (account->process == process && account->rows.count && account->time <= time)
            latest = account;
    return latest;
}

static void remove_account(struct profile *profile, struct profile_account *account)
{
    size_t later = (size_t)(profile->accounts.items + --profile->accounts.count - account);

    array_free(&account->rows);
    memmove(account, account + 1, later * sizeof *account);
}

// The one that leaves the smallest gap for its age goes, so that old ones end up further apart.
static void thin(struct profile *profile, uint32_t process, uint64_t now)
{
    struct profile_account *previous = NULL;
    struct profile_account *choice = NULL;
    double least = 0;

    array_for_each (account, &profile->accounts) {
        if (account->process != process)
            continue;
        if (previous && account->rows.count == 0) {
            double gap = ((double)account->time - (double)previous->time) /
                         ((double)now - (double)previous->time + 1);
            if (!choice || gap < least) {
                choice = account;
                least = gap;
            }
        }
        previous = account;
    }
    if (choice)
        remove_account(profile, choice);
}

static struct profile_account *least_useful(struct profile *profile)
{
    struct profile_account *smallest = profile->accounts.items;

    array_for_each (account, &profile->accounts) {
        if (account->rows.count == 0)
            return account;
        if (account_total(&account->figures) < account_total(&smallest->figures))
            smallest = account;
    }
    return smallest;
}

void profile_add_account(struct profile *profile, const struct profile_account *account)
{
    struct profile_account *newest = array_push(&profile->accounts);
    unsigned count = 0;
    unsigned named = 0;

    *newest = *account;
    newest->number = ++profile->accounts_given;

    const struct profile_account *highest = profile_highest_account(profile, account->process);
    for (struct profile_account *each = newest + 1; each-- > profile->accounts.items;) {
        if (each->process != account->process)
            continue;
        count++;
        named += each->name != 0;
        if (each != newest && each != highest && !(each->name && named <= MOST_NAMED_WITH_ROWS))
            array_free(&each->rows);
    }

    if (count > MOST_PER_PROCESS)
        thin(profile, account->process, account->time);
    else if (profile->accounts.count > MOST_IN_ALL)
        remove_account(profile, least_useful(profile));
}
